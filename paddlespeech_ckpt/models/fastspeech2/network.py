"""FastSpeech 2 (Ren et al. 2020, arXiv 2006.04558), with one pitch and energy for each state.

A token has `model.states` states, as a phone has in an HMM. In the paper it has one.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.alignment import alignment_path, by_frame
from ...modules.layers import Dropout, LayerNorm, Linear, TimeConv
from ...modules.masks import zero_padding
from ...modules.precision import without_autocast
from ...modules.transformer import Attention, padding_bias
from .aligner import Aligner
from .settings import FastSpeech2Settings


class Prosody(NamedTuple):
    """[batch, tokens * states] each. Pitch and energy are normalised logarithms."""

    durations: Tensor
    pitch: Tensor
    energy: Tensor


class Block(nn.Layer):
    def __init__(self, settings: FastSpeech2Settings, attends: bool = True) -> None:
        super().__init__()
        width = settings.width
        self.attends = attends
        self.attention_norm = LayerNorm(width) if attends else nn.Identity()
        self.convolution_norm = LayerNorm(width)
        self.attention = Attention(width, settings.heads, rotary=True) if attends else nn.Identity()
        self.widen = TimeConv(width, settings.feed_forward, settings.kernel)
        self.narrow = Linear(settings.feed_forward, width)
        self.dropout = Dropout(settings.dropout)

    def forward(self, x: Tensor, lengths: Tensor, bias: Tensor) -> Tensor:
        if self.attends:
            y = self.attention_norm(x)
            x = x + self.dropout(self.attention(y, y, bias))
        y = self.widen(zero_padding(self.convolution_norm(x), lengths))
        return x + self.dropout(self.narrow(F.relu(y)))


class Stack(nn.Layer):
    def __init__(self, settings: FastSpeech2Settings, layers: int, attends: bool = True) -> None:
        super().__init__()
        self.blocks = nn.LayerList(Block(settings, attends) for _ in range(layers))
        self.norm = LayerNorm(settings.width)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        bias = padding_bias(lengths, x)
        for block in self.blocks:
            x = block(x, lengths, bias)
        return self.norm(x)


class Predictor(nn.Layer):
    """A variance predictor, which gives a duration, a pitch or an energy for each state."""

    masks_padding = True

    def __init__(self, widths: list[int], kernel: int, dropout: float, states: int = 1) -> None:
        """`widths` are those of the input and of each convolution's output."""
        super().__init__()
        self.convolutions = nn.LayerList(TimeConv(a, b, kernel) for a, b in pairwise(widths))
        self.norms = nn.LayerList(LayerNorm(width) for width in widths[1:])
        self.dropout = Dropout(dropout)
        self.output = Linear(widths[-1], states)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        for number, convolution in enumerate(self.convolutions):
            y = convolution(zero_padding(x, lengths) if self.masks_padding else x)
            x = self.dropout(self.norms[number](F.relu(y)))
        return zero_padding(self.output(x), lengths).flatten(1)


class FastSpeech2(nn.Layer):
    def __init__(
        self, settings: FastSpeech2Settings, bins: int, tokens: int, speakers: int, cepstra: int
    ) -> None:
        super().__init__()
        self.width = settings.width
        self.bins = bins
        self.reduction = settings.reduction
        self.states = settings.states
        self.duration_loss = settings.duration_loss
        width = settings.width
        self.embedding = nn.Embedding(tokens, width, weight_attr=nn.initializer.Normal())
        self.speakers = nn.Embedding(speakers, width, weight_attr=nn.initializer.Normal(std=0.5))
        self.aligner = Aligner(tokens, cepstra, states=self.states)
        self.encoder = Stack(settings, settings.encoder_layers)
        widths = [width, settings.predictor_width, settings.predictor_width]
        self.duration = Predictor(widths, 3, settings.dropout, self.states)
        self.pitch = Predictor(widths, 3, settings.dropout, self.states)
        self.energy = Predictor(widths, 3, settings.dropout, self.states)
        self.to_states = Linear(width, width * self.states) if self.states > 1 else nn.Identity()
        self.prosody = TimeConv(3, width, 3)
        self.progress = Linear(2, width)
        self.merge = Linear(width * self.reduction, width)
        self.decoder = Stack(settings, settings.decoder_layers, settings.decoder_attention)
        self.output = Linear(width, bins * self.reduction)

    def encode(self, tokens: Tensor, lengths: Tensor, speakers: Tensor) -> tuple[Tensor, Prosody]:
        """Return the encoding [batch, tokens * states, width] and the predicted prosody.

        The predicted durations are log(1 + frames).
        """
        x = self.encoder(self.embedding(tokens), lengths) + self.speakers(speakers).unsqueeze(1)
        encoding = self.to_states(x).reshape([0, -1, self.width])
        predicted = Prosody(
            self.duration(x, lengths), self.pitch(x, lengths), self.energy(x, lengths)
        )
        return encoding, predicted

    def decode(
        self, x: Tensor, lengths: Tensor, prosody: Prosody, longest: int | None = None
    ) -> Tensor:
        """Return the normalised log mel [batch, frames, bins]. The durations are in frames.

        `longest` is the largest sum of durations. Giving it saves reading that from the device.
        """
        durations = prosody.durations.astype("float32")
        variances = [paddle.log1p(durations).astype(x.dtype) - 2, prosody.pitch, prosody.energy]
        x = x + self.prosody(zero_padding(paddle.stack(variances, axis=-1), lengths * self.states))
        frames = prosody.durations.sum(1)
        steps = (frames + (self.reduction - 1)) // self.reduction
        max_frames = frames.max() if longest is None else longest
        max_steps = (max_frames + (self.reduction - 1)) // self.reduction
        path = alignment_path(durations, max_steps * self.reduction)
        expanded = paddle.matmul(path.astype(x.dtype), x)
        x = expanded + self.progress(_progress(path, durations).astype(x.dtype))
        x = self.merge(x.reshape([0, -1, self.width * self.reduction]))
        mel = self.output(self.decoder(x, steps)).reshape([0, -1, self.bins])
        return mel[:, :max_frames]

    def forward(
        self, tokens: Tensor, lengths: Tensor, speakers: Tensor, speed: Tensor, pitch_shift: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Synthesize the normalised log mel [batch, frames, bins] and its lengths [batch]."""
        x, predicted = self.encode(tokens, lengths, speakers)
        # Not `expm1`, which paddle2onnx lacks.
        unrounded = (predicted.durations.astype("float32").exp() - 1).clip(0, 1000)
        unrounded = unrounded / speed.astype("float32")
        # Round the end times instead of the durations, so that rounding errors do not add up.
        ends = unrounded.cumsum(1).round().clip(min=1)
        durations = (ends - F.pad(ends, [0, 0, 1, 0])[:, :-1]).astype("int64")
        pitch = predicted.pitch + pitch_shift.astype(x.dtype)
        mel = self.decode(x, lengths, Prosody(durations, pitch, predicted.energy))
        return mel, durations.sum(1)


def _progress(path: Tensor, durations: Tensor) -> Tensor:
    """[batch, frames, 2]: how far each frame is through its token, as a point on a half circle."""
    starts = by_frame(path, durations.cumsum(1) - durations)
    lengths = by_frame(path, durations)
    times = paddle.arange(path.shape[1]).astype("float32").reshape([1, -1, 1]) + 0.5
    angle = (times - starts) / lengths.clip(min=1) * math.pi
    return paddle.concat([angle.cos(), angle.sin()], axis=-1) * 4 * lengths.clip(max=1)


def losses(
    model: FastSpeech2,
    tokens: Tensor,
    lengths: Tensor,
    speakers: Tensor,
    durations: Tensor,
    mel: Tensor,
    pitch: Tensor,
    energy: Tensor,
) -> dict[str, Tensor]:
    """Return the L1 mel loss and the losses of duration, pitch and energy.

    The targets are `durations` [batch, tokens * states], `mel` [batch, frames, bins], and `pitch`
    and `energy` [batch, frames]. The last two are averaged over each state's frames.
    """
    truth = true_prosody(durations, pitch, energy)
    x, predicted = model.encode(tokens, lengths, speakers)
    decoded = model.decode(x, lengths, truth, longest=mel.shape[1])
    errors = zero_padding((decoded - mel).abs(), durations.sum(1))
    count = durations.astype("float32").sum() * model.bins
    prosody = prosody_losses(predicted, truth, lengths * model.states, model.duration_loss)
    return {"mel": errors.sum() / count} | prosody


def true_prosody(durations: Tensor, pitch: Tensor, energy: Tensor) -> Prosody:
    """Average `pitch` and `energy` [batch, frames] over each token's frames."""
    counts = durations.astype("float32")
    path = alignment_path(counts, pitch.shape[1])
    with without_autocast():
        sums = paddle.matmul(paddle.stack([pitch, energy], axis=1), path)
    token_means = sums.astype("float32") / counts.clip(min=1).unsqueeze(1)
    return Prosody(durations, *token_means.unbind(1))


def prosody_losses(
    predicted: Prosody, truth: Prosody, lengths: Tensor, duration_loss: str = "log_mse"
) -> dict[str, Tensor]:
    """The mean losses of duration, pitch and energy. Both arguments are zero in the padding."""
    log_ratio = paddle.log1p(truth.durations.astype("float32")) - predicted.durations
    # The gamma deviance is the squared error for small errors, but is least at the plain mean.
    duration = 2 * (log_ratio.exp() - 1 - log_ratio) if duration_loss == "gamma" else log_ratio**2
    errors = {
        "duration": duration,
        "pitch": (predicted.pitch - truth.pitch) ** 2,
        "energy": (predicted.energy - truth.energy) ** 2,
    }
    return {name: error.sum() / lengths.sum().astype("float32") for name, error in errors.items()}
