"""The project's Conformer and its joint loss in PyTorch, with the same names for the weights."""

import math
from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from paddlespeech_ckpt.models.conformer.settings import ConformerSettings


def _real(lengths: Tensor, frames: int) -> Tensor:
    return torch.arange(frames) < lengths[:, None]


def _angles(length: int, width: int) -> Tensor:
    rates = torch.exp(torch.arange(0, width, 2) * (-math.log(10000) / width))
    return torch.arange(length)[:, None] * rates


def _add_positions(x: Tensor) -> Tensor:
    angles = _angles(x.shape[1], x.shape[2])
    return x + torch.cat([angles.sin(), angles.cos()], 1)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


def _feed_forward(settings: ConformerSettings) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(settings.width),
        nn.Linear(settings.width, settings.feed_forward),
        nn.SiLU(),
        nn.Linear(settings.feed_forward, settings.width),
        nn.Dropout(settings.dropout),
    )


class TimeConv(nn.Conv1d):
    def forward(self, x: Tensor) -> Tensor:
        """[batch, frames, channels]. As an image with its channels last, it needs no copy."""
        image, weight = x.transpose(1, 2).unsqueeze(2), self.weight.unsqueeze(2)
        stride, padding = (1, self.stride[0]), (0, self.kernel_size[0] // 2)
        y = F.conv2d(image, weight, self.bias, stride, padding, groups=self.groups)
        return y.squeeze(2).transpose(1, 2)


class Subsampling(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(TimeConv(n, width, 5, 2) for n in (features, width))

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        for convolution in self.convolutions:
            x = F.relu(convolution(x * _real(lengths, x.shape[1])[..., None]))
            lengths = (lengths + 1) // 2
        return x, lengths


class Attention(nn.Module):
    def __init__(self, settings: ConformerSettings) -> None:
        super().__init__()
        self.heads, width = settings.heads, settings.width
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, memory: Tensor, real: Tensor | None, *rotation: Tensor) -> Tensor:
        """Without `real`, the mask of the memory's frames, the attention is causal."""
        query, key, value = (
            y.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for y in (self.query(x), self.key(memory), self.value(memory))
        )
        if rotation:
            query, key = _rotate(query, *rotation), _rotate(key, *rotation)
        mask = None if real is None else real[:, None, None]
        mixed = F.scaled_dot_product_attention(query, key, value, mask, is_causal=real is None)
        return self.output(mixed.transpose(1, 2).flatten(2))


class Convolution(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.norm, self.inner_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.gate, self.output = nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.depthwise = TimeConv(width, width, kernel, groups=width)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        x = self.depthwise(F.glu(self.gate(self.norm(x))) * real[..., None])
        return self.output(F.silu(self.inner_norm(x)))


class EncoderBlock(nn.Module):
    def __init__(self, settings: ConformerSettings) -> None:
        super().__init__()
        self.before, self.after = _feed_forward(settings), _feed_forward(settings)
        self.attention_norm, self.norm = nn.LayerNorm(settings.width), nn.LayerNorm(settings.width)
        self.attention = Attention(settings)
        self.convolution = Convolution(settings.width, settings.kernel)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, x: Tensor, real: Tensor, *rotation: Tensor) -> Tensor:
        x = x.add(self.before(x), alpha=0.5)
        y = self.attention_norm(x)
        x = x + self.dropout(self.attention(y, y, real, *rotation))
        x = x + self.dropout(self.convolution(x, real))
        return self.norm(x.add(self.after(x), alpha=0.5))


class DecoderBlock(nn.Module):
    def __init__(self, settings: ConformerSettings) -> None:
        super().__init__()
        self.text_norm, self.audio_norm = nn.LayerNorm(settings.width), nn.LayerNorm(settings.width)
        self.to_text, self.to_audio = Attention(settings), Attention(settings)
        self.feed_forward = _feed_forward(settings)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, x: Tensor, audio: Tensor, real: Tensor) -> Tensor:
        y = self.text_norm(x)
        x = x + self.dropout(self.to_text(y, y, None))
        x = x + self.dropout(self.to_audio(self.audio_norm(x), audio, real))
        return x + self.feed_forward(x)


class Decoder(nn.Module):
    def __init__(self, settings: ConformerSettings, tokens: int) -> None:
        super().__init__()
        self.edge, self.smoothing = tokens - 1, settings.label_smoothing
        self.embedding = nn.Embedding(tokens, settings.width)
        self.blocks = nn.ModuleList(DecoderBlock(settings) for _ in range(settings.decoder_layers))
        self.norm = nn.LayerNorm(settings.width)
        self.output = nn.Linear(settings.width, tokens)

    def forward(self, audio: Tensor, real: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
        """The cross-entropy, summed over the batch."""
        x = _add_positions(self.embedding(F.pad(labels, (1, 0), value=self.edge)))
        audio = _add_positions(audio)
        for block in self.blocks:
            x = block(x, audio, real)
        targets = F.pad(labels, (0, 1)).where(_real(lengths, x.shape[1]), self.edge)
        targets = targets.where(_real(lengths + 1, x.shape[1]), -100).flatten()
        logits = self.output(self.norm(x)).flatten(0, 1)
        return F.cross_entropy(logits, targets, reduction="sum", label_smoothing=self.smoothing)


class Conformer(nn.Module):
    """It subsamples by four, over time alone."""

    def __init__(self, settings: ConformerSettings, features: int, tokens: int) -> None:
        super().__init__()
        self.settings = settings
        self.subsampling = Subsampling(features, settings.width)
        self.input_norm = nn.LayerNorm(settings.width)
        self.blocks = nn.ModuleList(EncoderBlock(settings) for _ in range(settings.layers))
        self.output = nn.Linear(settings.width, tokens)
        self.decoder = Decoder(settings, tokens)

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        """The joint loss of CTC and attention, as a mean over the utterances."""
        x, lengths = self.subsampling(batch["features"], batch["features_lengths"])
        real = _real(lengths, x.shape[1])
        angles = _angles(x.shape[1], self.settings.width // self.settings.heads)
        x, cos, sin = self.input_norm(x), angles.cos(), angles.sin()
        labels, label_lengths = batch["tokens"], batch["tokens_lengths"]

        def ctc_loss(logits: Tensor) -> Tensor:
            scores = logits.log_softmax(2).transpose(0, 1)
            return F.ctc_loss(scores, labels, lengths, label_lengths, reduction="sum")

        share, middle = self.settings.intermediate_ctc, math.ceil(len(self.blocks) / 2)
        ctc = torch.zeros([])
        for count, block in enumerate(self.blocks, 1):
            x = block(x, real, cos, sin)
            if share and count == middle:
                logits = self.output(x)
                ctc = share * ctc_loss(logits)
                x = x + logits.softmax(2) @ self.output.weight
        ctc = ctc + (1 - share) * ctc_loss(self.output(x))
        attention = self.decoder(x, real, labels, label_lengths)
        return torch.lerp(attention, ctc, self.settings.ctc_weight) / len(x)

    def swap_layout(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Paddle's weights or gradients as PyTorch's, or back. Linear layers are transposed."""
        linear = {f"{name}.weight" for name, m in self.named_modules() if isinstance(m, nn.Linear)}
        return {name: array.T if name in linear else array for name, array in arrays.items()}
