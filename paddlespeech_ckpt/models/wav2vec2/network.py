"""The wav2vec2 network: a feature encoder, a Transformer, and a linear output over the tokens."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...modules.layers import Dropout, LayerNorm, Linear, gelu
from ...modules.masks import at_least, filled_up, zero_padding
from ...modules.pieces import map_utterances
from ...modules.precision import cast
from ...modules.transformer import Attention, SelfAttentionBlock, padding_bias
from .architecture import Architecture
from .feature_encoder import FeatureEncoder


class Embedding(nn.Layer):
    """Projects the encoder's frames, hides the masked ones, and adds their positions."""

    def __init__(self, shape: Architecture, dropout: float) -> None:
        super().__init__()
        channels = shape.conv_dim[-1]
        width = shape.hidden_size
        kernel = shape.num_conv_pos_embeddings
        groups = shape.num_conv_pos_embedding_groups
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


class Block(SelfAttentionBlock):
    """The base model normalises after each residual sum, and the large form before each branch."""

    def __init__(self, shape: Architecture, dropout: float) -> None:
        super().__init__()
        width = shape.hidden_size
        self.is_pre_norm = shape.do_stable_layer_norm
        self.attention = Attention(width, shape.num_attention_heads)
        self.attention_norm = LayerNorm(width, shape.layer_norm_eps)
        self.expand = Linear(width, shape.intermediate_size)
        self.contract = Linear(shape.intermediate_size, width)
        self.feed_forward_norm = LayerNorm(width, shape.layer_norm_eps)
        self.dropout = Dropout(dropout)


class Wav2Vec2(nn.Layer):
    def __init__(self, shape: Architecture, tokens: int, dropout: float = 0) -> None:
        super().__init__()
        width = shape.hidden_size
        epsilon = shape.layer_norm_eps
        self._hop = shape.hop()
        self._span = shape.span()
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
        if not paddle.in_dynamic_mode():  # An export has no frontend to fill up a very short clip.
            features = filled_up(features.unsqueeze(2), self._span).squeeze(2)
            lengths = at_least(lengths, self._span)
        frames = (lengths - self._span) // self._hop + 1
        x = self.feature_encoder(features, lengths)
        is_inference = not (self.training or paddle.is_grad_enabled() or masked is not None)
        if is_inference:
            return map_utterances(self._logits, x, frames), frames
        return self._logits(x, frames, masked), frames

    def _logits(self, x: Tensor, frames: Tensor, masked: Tensor | None = None) -> Tensor:
        x = self.embedding(x, frames, masked)
        bias = padding_bias(frames, x)
        for block in self.blocks:
            x = block(x, bias)
        if self.final_norm is not None:
            x = self.final_norm(x)
        return zero_padding(self.output(self.dropout(x)), frames)
