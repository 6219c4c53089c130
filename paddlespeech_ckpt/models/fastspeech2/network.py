"""FastSpeech 2 (Ren et al. 2020, arXiv 2006.04558), with one pitch and energy for each token."""

import math
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.layers import Dropout, LayerNorm, Linear, TimeConv
from ...modules.masks import zero_padding
from ...modules.precision import without_autocast
from ...modules.transformer import Attention, padding_bias
from .aligner import Aligner
from .settings import FastSpeech2Settings


class Prosody(NamedTuple):
    """[batch, tokens] each. Pitch and energy are normalised logarithms."""

    durations: Tensor
    pitch: Tensor
    energy: Tensor


class Block(nn.Layer):
    def __init__(self, settings: FastSpeech2Settings) -> None:
        super().__init__()
        width = settings.width
        self.attention_norm, self.convolution_norm = LayerNorm(width), LayerNorm(width)
        self.attention = Attention(width, settings.heads, rotary=True)
        self.widen = TimeConv(width, settings.feed_forward, settings.kernel)
        self.narrow = Linear(settings.feed_forward, width)
        self.dropout = Dropout(settings.dropout)

    def forward(self, x: Tensor, lengths: Tensor, bias: Tensor) -> Tensor:
        y = self.attention_norm(x)
        x = x + self.dropout(self.attention(y, y, bias))
        y = self.widen(zero_padding(self.convolution_norm(x), lengths))
        return x + self.dropout(self.narrow(F.relu(y)))


class Stack(nn.Layer):
    def __init__(self, settings: FastSpeech2Settings, layers: int) -> None:
        super().__init__()
        self.blocks = nn.LayerList(Block(settings) for _ in range(layers))
        self.norm = LayerNorm(settings.width)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        bias = padding_bias(lengths, x)
        for block in self.blocks:
            x = block(x, lengths, bias)
        return self.norm(x)


class Predictor(nn.Layer):
    """A variance predictor, which gives a duration, a pitch or an energy for each token."""

    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__()
        self.convolutions = nn.LayerList(TimeConv(size, width, 3) for size in (inputs, width))
        self.norms = nn.LayerList(LayerNorm(width) for _ in range(2))
        self.dropout = Dropout(dropout)
        self.output = Linear(width, 1)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        for number, convolution in enumerate(self.convolutions):
            x = self.dropout(self.norms[number](F.relu(convolution(zero_padding(x, lengths)))))
        return zero_padding(self.output(x), lengths).squeeze(-1)


class FastSpeech2(nn.Layer):
    def __init__(
        self, settings: FastSpeech2Settings, bins: int, tokens: int, speakers: int, cepstra: int
    ) -> None:
        super().__init__()
        self.width, self.bins, self.reduction = settings.width, bins, settings.reduction
        width = settings.width
        self.embedding = nn.Embedding(tokens, width, weight_attr=nn.initializer.Normal())
        self.speakers = nn.Embedding(speakers, width, weight_attr=nn.initializer.Normal(std=0.5))
        self.aligner = Aligner(tokens, cepstra)
        self.encoder = Stack(settings, settings.encoder_layers)
        self.duration, self.pitch, self.energy = (
            Predictor(width, settings.predictor_width, settings.dropout) for _ in range(3)
        )
        self.prosody = TimeConv(3, width, 3)
        self.progress = Linear(2, width)
        self.merge = Linear(width * self.reduction, width)
        self.decoder = Stack(settings, settings.decoder_layers)
        self.output = Linear(width, bins * self.reduction)

    def encode(self, tokens: Tensor, lengths: Tensor, speakers: Tensor) -> tuple[Tensor, Prosody]:
        """Return the encoding [batch, tokens, width] and the predicted prosody.

        The predicted durations are log(1 + frames).
        """
        x = self.encoder(self.embedding(tokens), lengths) + self.speakers(speakers).unsqueeze(1)
        return x, Prosody(
            self.duration(x, lengths), self.pitch(x, lengths), self.energy(x, lengths)
        )

    def decode(
        self, x: Tensor, lengths: Tensor, prosody: Prosody, longest: int | None = None
    ) -> Tensor:
        """Return the normalised log mel [batch, frames, bins]. The durations are in frames.

        `longest` is the largest sum of durations. Giving it saves reading that from the device.
        """
        durations = prosody.durations.astype("float32")
        variances = [paddle.log1p(durations).astype(x.dtype) - 2, prosody.pitch, prosody.energy]
        x = x + self.prosody(zero_padding(paddle.stack(variances, axis=-1), lengths))
        frames = prosody.durations.sum(1)
        steps = (frames + (self.reduction - 1)) // self.reduction
        max_frames = frames.max() if longest is None else longest
        max_steps = (max_frames + (self.reduction - 1)) // self.reduction
        path = alignment(durations, max_steps * self.reduction)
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


def alignment(durations: Tensor, frames: int | Tensor) -> Tensor:
    """[batch, tokens] -> [batch, frames, tokens], which is 1 where a frame belongs to a token."""
    ends = durations.cumsum(1).unsqueeze(1)
    times = paddle.arange(frames).astype(ends.dtype).reshape([1, -1, 1])
    starts = ends - durations.unsqueeze(1)
    return paddle.logical_and(times < ends, times >= starts).astype("float32")


def _progress(path: Tensor, durations: Tensor) -> Tensor:
    """[batch, frames, 2]: how far each frame is through its token, as a point on a half circle."""
    # A matrix product would be exact only up to 256 in bf16, and up to 2048 in fp16 and TF32.
    starts = (path * (durations.cumsum(1) - durations).unsqueeze(1)).sum(2, keepdim=True)
    lengths = (path * durations.unsqueeze(1)).sum(2, keepdim=True)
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
    """Return the L1 mel loss and the mean squared errors of duration, pitch and energy.

    The targets are `durations` [batch, tokens], `mel` [batch, frames, bins], and `pitch` and
    `energy` [batch, frames]. The last two are averaged over each token's frames.
    """
    truth = true_prosody(durations, pitch, energy)
    x, predicted = model.encode(tokens, lengths, speakers)
    decoded = model.decode(x, lengths, truth, longest=mel.shape[1])
    errors = zero_padding((decoded - mel).abs(), durations.sum(1))
    count = durations.astype("float32").sum() * model.bins
    return {"mel": errors.sum() / count} | prosody_losses(predicted, truth, lengths)


def true_prosody(durations: Tensor, pitch: Tensor, energy: Tensor) -> Prosody:
    """Average `pitch` and `energy` [batch, frames] over each token's frames."""
    counts = durations.astype("float32")
    path = alignment(counts, pitch.shape[1])
    with without_autocast():
        sums = paddle.matmul(paddle.stack([pitch, energy], axis=1), path)
    token_means = sums.astype("float32") / counts.clip(min=1).unsqueeze(1)
    return Prosody(durations, *token_means.unbind(1))


def prosody_losses(predicted: Prosody, truth: Prosody, lengths: Tensor) -> dict[str, Tensor]:
    """The mean squared errors of duration, pitch and energy. Both are zero in the padding."""
    log_durations = paddle.log1p(truth.durations.astype("float32"))
    targets = {"duration": log_durations, "pitch": truth.pitch, "energy": truth.energy}
    return {
        name: ((prediction - target) ** 2).sum() / lengths.sum().astype("float32")
        for (name, target), prediction in zip(targets.items(), predicted, strict=True)
    }
