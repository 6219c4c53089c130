"""PaddleSpeech's FastSpeech 2, layer for layer, and our aligner.

As there, the convolutions see a batch's padding. Masking it would change the losses.
"""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ....modules.alignment import alignment_path
from ....modules.layers import Dropout, LayerNorm, Linear, TimeConv
from ....modules.masks import real_frames, zero_padding
from ....modules.precision import at_least_fp32, cast
from ....modules.transformer import Attention, padding_bias, sinusoids
from ..aligner import Aligner
from ..network import Predictor, Prosody, prosody_losses, true_prosody
from ..settings import FastSpeech2Settings
from .settings import Convolutions, VarianceSettings

# The aligner starts from nothing, so it must learn faster than a trained voice may change.
_ALIGNER_RATE = 10.0


class Block(nn.Layer):
    def __init__(self, settings: FastSpeech2Settings, feed_forward: int) -> None:
        super().__init__()
        width = settings.width
        self.attention_norm = LayerNorm(width)
        self.convolution_norm = LayerNorm(width)
        self.attention = Attention(width, settings.heads)
        self.widen = TimeConv(width, feed_forward, settings.kernel)
        self.narrow = TimeConv(feed_forward, width, settings.kernel)
        self.dropout = Dropout(settings.dropout)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        y = self.attention_norm(x)
        x = x + self.dropout(self.attention(y, y, bias))
        y = self.dropout(F.relu(self.widen(self.convolution_norm(x))))
        return x + self.dropout(self.narrow(y))


class Stack(nn.Layer):
    """Blocks after sinusoidal positions, whose scale `alpha` is learned."""

    def __init__(self, settings: FastSpeech2Settings, layers: int, feed_forward: int) -> None:
        super().__init__()
        self.width = settings.width
        self.alpha = self.create_parameter([1], nn.initializer.Constant(1))
        self.dropout = Dropout(settings.dropout)
        self.blocks = nn.LayerList(Block(settings, feed_forward) for _ in range(layers))
        self.norm = LayerNorm(settings.width)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        positions = sinusoids(paddle.arange(x.shape[1]), self.width)
        x = self.dropout(x + cast(self.alpha, x.dtype) * cast(positions, x.dtype))
        bias = padding_bias(lengths, x)
        for block in self.blocks:
            x = block(x, bias)
        return self.norm(x)


class UnmaskedPredictor(Predictor):
    masks_padding = False

    def __init__(self, inputs: int, settings: Convolutions) -> None:
        widths = [inputs] + [settings.width] * settings.layers
        super().__init__(widths, settings.kernel, settings.dropout)


class Variance(UnmaskedPredictor):
    """Predicts the pitch or the energy, and embeds its value for the decoder."""

    def __init__(self, width: int, settings: VarianceSettings) -> None:
        super().__init__(width, settings)
        self.stops_gradient = settings.stop_gradient
        self.embedding = TimeConv(1, width, settings.embedding_kernel)
        self.embedding_dropout = Dropout(settings.embedding_dropout)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return super().forward(x.detach() if self.stops_gradient else x, lengths)

    def embed(self, values: Tensor) -> Tensor:
        return self.embedding_dropout(self.embedding(values.unsqueeze(-1)))


class Postnet(nn.Layer):
    """Tacotron 2's post-net, which adds a correction to the log mel [batch, frames, bins]."""

    def __init__(self, bins: int, settings: Convolutions) -> None:
        super().__init__()
        sizes = [settings.width] * (settings.layers - 1)
        self.convolutions = nn.LayerList(
            nn.Conv1D(a, b, settings.kernel, padding=settings.kernel // 2, bias_attr=False)
            for a, b in zip([bins, *sizes], [*sizes, bins], strict=True)
        )
        self.norms = nn.LayerList(nn.BatchNorm1D(size) for size in [*sizes, bins])
        self.dropout = Dropout(settings.dropout)

    def forward(self, mel: Tensor) -> Tensor:
        x = mel.transpose([0, 2, 1])
        for number, convolution in enumerate(self.convolutions):
            x = cast(self.norms[number](at_least_fp32(convolution(x))), mel.dtype)
            x = self.dropout(x.tanh() if number < len(self.norms) - 1 else x)
        return mel + x.transpose([0, 2, 1])


class PaddleSpeechFastSpeech2(nn.Layer):
    """It takes the same inputs as `FastSpeech2`, with a token for the silence at each end.

    PaddleSpeech cuts that silence from its recordings, so only the aligner uses those tokens.
    """

    def __init__(
        self, settings: FastSpeech2Settings, bins: int, tokens: int, speakers: int, cepstra: int
    ) -> None:
        super().__init__()
        assert settings.paddlespeech
        layers = settings.paddlespeech
        width = settings.width
        self.embedding = nn.Embedding(tokens, width, weight_attr=nn.initializer.Normal(std=0.1))
        # A new speaker starts from zeros, which leave the voice as it is.
        zeros = nn.initializer.Constant(0)
        self.speakers = nn.Embedding(speakers, layers.speaker_width or width, weight_attr=zeros)
        self.speaker_mode = layers.speaker_mode if layers.speaker_width else None
        if layers.speaker_width:
            joined = width if layers.speaker_mode == "concat" else 0
            self.speaker_projection = Linear(joined + layers.speaker_width, width)
        self.aligner = Aligner(tokens, cepstra, _ALIGNER_RATE)
        self.encoder = Stack(settings, settings.encoder_layers, settings.feed_forward)
        self.duration = UnmaskedPredictor(width, layers.duration)
        self.pitch = Variance(width, layers.pitch)
        self.energy = Variance(width, layers.energy)
        feed_forward = layers.decoder_feed_forward or settings.feed_forward
        self.decoder = Stack(settings, settings.decoder_layers, feed_forward)
        self.output = Linear(width, bins)
        self.postnet = Postnet(bins, layers.postnet)

    def encode(self, tokens: Tensor, lengths: Tensor, speakers: Tensor) -> tuple[Tensor, Prosody]:
        """As in `FastSpeech2`, but for tokens without the two ends."""
        x = self.encoder(zero_padding(self.embedding(tokens), lengths), lengths)
        speaker = cast(self.speakers(speakers).unsqueeze(1), x.dtype)
        if self.speaker_mode == "concat":
            for_each_token = paddle.ones_like(x[:, :, :1]) * speaker
            x = self.speaker_projection(paddle.concat([x, for_each_token], axis=-1))
        else:
            x = x + (self.speaker_projection(speaker) if self.speaker_mode else speaker)
        return x, Prosody(
            self.duration(x, lengths), self.pitch(x, lengths), self.energy(x, lengths)
        )

    def decode(self, x: Tensor, prosody: Prosody) -> tuple[Tensor, Tensor]:
        """Return the normalised log mel [batch, frames, bins], before and after the post-net."""
        x = x + self.energy.embed(prosody.energy) + self.pitch.embed(prosody.pitch)
        frames = prosody.durations.sum(1)
        path = alignment_path(prosody.durations.astype("float32"), frames.max())
        mel = self.output(self.decoder(paddle.matmul(path.astype(x.dtype), x), frames))
        return mel, self.postnet(mel)

    def forward(
        self, tokens: Tensor, lengths: Tensor, speakers: Tensor, speed: Tensor, pitch_shift: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Synthesize the normalised log mel [batch, frames, bins] and its lengths [batch]."""
        x, predicted = self.encode(tokens[:, 1:-1], lengths - 2, speakers)
        counts = _round((predicted.durations.astype("float32").exp() - 1).clip(0, 1000))
        ends = _round(counts.cumsum(1) / speed.astype("float32"))
        ends = ends + (1 - ends[:, -1:]).clip(min=0)  # at least one frame
        durations = (ends - F.pad(ends, [0, 0, 1, 0])[:, :-1]).astype("int64")
        pitch = predicted.pitch + pitch_shift.astype(x.dtype)
        return self.decode(x, Prosody(durations, pitch, predicted.energy))[1], durations.sum(1)


def _round(x: Tensor) -> Tensor:
    """Halves go up. Paddle's `round` and that of ONNX disagree on them."""
    return (x + 0.5).floor()


def losses(
    model: PaddleSpeechFastSpeech2,
    tokens: Tensor,
    lengths: Tensor,
    speakers: Tensor,
    durations: Tensor,
    mel: Tensor,
    pitch: Tensor,
    energy: Tensor,
) -> dict[str, Tensor]:
    """PaddleSpeech's losses, without the silence at the ends. See our own network's `losses`."""
    spoken = real_frames(lengths - 2, tokens.shape[1] - 2)
    with_ends = true_prosody(durations, pitch, energy)
    truth = Prosody(*(part[:, 1:-1] * spoken.astype(part.dtype) for part in with_ends))
    x, predicted = model.encode(tokens[:, 1:-1], lengths - 2, speakers)
    before, after = model.decode(x, truth)
    places = (durations[:, :1] + paddle.arange(after.shape[1])).clip(max=mel.shape[1] - 1)
    target = paddle.take_along_axis(mel, places.unsqueeze(2), axis=1)
    frames = truth.durations.sum(1)
    errors = zero_padding((before - target).abs() + (after - target).abs(), frames)
    count = frames.sum().astype("float32") * mel.shape[2]
    return {"mel": errors.sum() / count} | prosody_losses(predicted, truth, lengths - 2)
