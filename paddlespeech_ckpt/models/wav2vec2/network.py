"""The wav2vec2 network: a feature encoder, a Transformer, and a linear output over the tokens."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.kernels import cpu as cpu_forms
from ...modules.layers import Dropout, LayerNorm, Linear, gelu
from ...modules.masks import zero_padding
from ...modules.precision import cast
from ...modules.transformer import Attention, padding_bias
from ...process.threads import map_without_gradients
from .architecture import Architecture
from .feature_encoder import FeatureEncoder


class Embedding(nn.Layer):
    """Projects the encoder's frames, hides the masked ones, and adds their positions."""

    def __init__(self, shape: Architecture, dropout: float) -> None:
        super().__init__()
        channels, width = shape.conv_dim[-1], shape.hidden_size
        kernel, groups = shape.num_conv_pos_embeddings, shape.num_conv_pos_embedding_groups
        self.input_norm = LayerNorm(channels, shape.layer_norm_eps)
        self.projection = Linear(channels, width)
        self.mask = self.create_parameter([width], is_bias=True)
        self.positions = nn.Conv1D(width, width, kernel, groups=groups)
        # An even kernel sees one frame more of the past than of the future.
        self._padding = [kernel // 2, (kernel - 1) // 2]
        self.norm = None if shape.do_stable_layer_norm else LayerNorm(width, shape.layer_norm_eps)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, lengths: Tensor, masked: Tensor | None) -> Tensor:
        x = self.dropout(self.projection(self.input_norm(x)))
        if masked is not None:
            x = x + cast(masked, x.dtype).unsqueeze(2) * (cast(self.mask, x.dtype) - x)
        x = zero_padding(x, lengths)
        padded = F.pad(x.transpose([0, 2, 1]), self._padding, data_format="NCL")
        x = x + gelu(self.positions(padded)).transpose([0, 2, 1])
        return self.dropout(x if self.norm is None else self.norm(x))


class Block(nn.Layer):
    """The base model normalises after each residual sum, and the large form before each branch."""

    def __init__(self, shape: Architecture, dropout: float) -> None:
        super().__init__()
        width, self._is_pre_norm = shape.hidden_size, shape.do_stable_layer_norm
        self.attention = Attention(width, shape.num_attention_heads)
        self.attention_norm = LayerNorm(width, shape.layer_norm_eps)
        self.expand = Linear(width, shape.intermediate_size)
        self.contract = Linear(shape.intermediate_size, width)
        self.feed_forward_norm = LayerNorm(width, shape.layer_norm_eps)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        if self._is_pre_norm:
            x = x + self._attend(self.attention_norm(x), bias)
            return x + self._feed_forward(self.feed_forward_norm(x))
        x = self.attention_norm(x + self._attend(x, bias))
        return self.feed_forward_norm(x + self._feed_forward(x))

    def _attend(self, x: Tensor, bias: Tensor) -> Tensor:
        return self.dropout(self.attention(x, x, bias))

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.contract(gelu(self.expand(x))))


class Wav2Vec2(nn.Layer):
    def __init__(self, shape: Architecture, tokens: int, dropout: float = 0) -> None:
        super().__init__()
        width, epsilon = shape.hidden_size, shape.layer_norm_eps
        self._hop, self._span = shape.hop(), shape.span()
        self.feature_encoder = FeatureEncoder(shape)
        self.embedding = Embedding(shape, dropout)
        self.blocks = nn.LayerList(Block(shape, dropout) for _ in range(shape.num_hidden_layers))
        self.final_norm = LayerNorm(width, epsilon) if shape.do_stable_layer_norm else None
        self.dropout = Dropout(dropout)
        self.output = Linear(width, tokens)

    def forward(
        self, features: Tensor, lengths: Tensor, masked: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Samples [batch, samples] and their counts -> logits [batch, frames, tokens] and theirs.

        `masked` [batch, frames] is 1 at the frames that training hides.
        """
        frames = (lengths - self._span) // self._hop + 1
        x = self.feature_encoder(features, lengths)
        is_inference = not (self.training or paddle.is_grad_enabled() or masked is not None)
        if is_inference and cpu_forms.applies_to(x):
            return self._logits_of_each(x, frames), frames
        return self._logits(x, frames, masked), frames

    def _logits(self, x: Tensor, frames: Tensor, masked: Tensor | None) -> Tensor:
        x = self.embedding(x, frames, masked)
        bias = padding_bias(frames, x)
        for block in self.blocks:
            x = block(x, bias)
        if self.final_norm is not None:
            x = self.final_norm(x)
        return zero_padding(self.output(self.dropout(x)), frames)

    def _logits_of_each(self, x: Tensor, frames: Tensor) -> Tensor:
        """The same result for a CPU: each core takes whole utterances, without the padding."""
        counts = frames.clip(min=1).tolist()

        def logits_of(number: int) -> Tensor:
            own = slice(number, number + 1)
            logits = self._logits(x[own, : counts[number]], frames[own], None)
            return F.pad(logits, [0, x.shape[1] - counts[number]], data_format="NLC")

        return paddle.concat(map_without_gradients(logits_of, range(len(counts))))
