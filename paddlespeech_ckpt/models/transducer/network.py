"""The heads on a FastConformer: CTC, or a transducer's predictor and joint network."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ...devices.weights import always_drawn
from ...modules.layers import Dropout, Linear
from ...modules.precision import at_least_fp32, cast, fp32_weights, without_autocast
from .encoder import Encoder
from .settings import Shape


class CtcNetwork(nn.Layer):
    def __init__(self, shape: Shape, tokens: int, dropout: float) -> None:
        super().__init__()
        self.encoder = Encoder(shape, dropout)
        self.output = Linear(shape.width, tokens)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits [batch, fewer frames, tokens] and their lengths [batch]."""
        x, lengths = self.encoder(features, lengths)
        return self.output(x), lengths


class Predictor(nn.Layer):
    """Reads the labels so far. The blank stands before the first."""

    def __init__(self, shape: Shape, tokens: int, dropout: float) -> None:
        super().__init__()
        width = shape.predictor_width
        self.embedding = nn.Embedding(tokens, width, weight_attr=nn.initializer.Normal())
        # Single layers in fp32, for the reasons of DeepSpeech2's GRUs.
        with fp32_weights(), always_drawn():
            self.lstms = nn.LayerList(nn.LSTM(width, width) for _ in range(shape.predictor_layers))
        self.dropout = Dropout(dropout)
        self.output = Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        """[batch, n] -> [batch, n, width]."""
        x = at_least_fp32(self.embedding(tokens))
        with without_autocast():
            for lstm in self.lstms:
                x, _ = lstm(self.dropout(x))
        return self.output(cast(self.dropout(x), self.embedding.weight.dtype))

    def step(self, tokens: Tensor, hidden: Tensor, cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Read one more token [batch]. The two states are [layers, batch, width], in fp32."""
        x = at_least_fp32(self.embedding(tokens))
        states = []
        with without_autocast():
            for number, lstm in enumerate(self.lstms):
                x, state = lstm[0].cell(x, (hidden[number], cells[number]))
                states.append(state)
        hidden, cells = (paddle.stack(list(parts)) for parts in zip(*states, strict=True))
        return self.output(cast(x, self.embedding.weight.dtype)), hidden, cells


class Joint(nn.Layer):
    """From a frame and the predictor's output to the logits of the tokens, then the durations.

    The weights are no `Linear` layers, because the loss reads them itself and would miss LoRA.
    """

    def __init__(self, width: int, tokens: int, durations: int) -> None:
        super().__init__()
        self.durations = durations
        self.weight = self.create_parameter([width, tokens])
        self.bias = self.create_parameter([tokens], is_bias=True)
        if durations:
            self.duration_weight = self.create_parameter([width, durations])
            self.duration_bias = self.create_parameter([durations], is_bias=True)

    def weight_and_bias(self) -> tuple[Tensor, Tensor]:
        if not self.durations:
            return self.weight, self.bias
        weight = paddle.concat([self.weight, self.duration_weight], axis=1)
        return weight, paddle.concat([self.bias, self.duration_bias])

    def forward(self, audio: Tensor, text: Tensor) -> Tensor:
        """[rows, width] twice -> [rows, tokens + durations]."""
        hidden = F.relu(audio + text)
        logits = F.linear(hidden, self.weight, self.bias)
        if not self.durations:
            return logits
        return paddle.concat(
            [logits, F.linear(hidden, self.duration_weight, self.duration_bias)], 1
        )


class Transducer(nn.Layer):
    """RNN-T (Graves 2012, arXiv 1211.3711), or TDT if its shape has durations."""

    def __init__(self, shape: Shape, tokens: int, dropout: float) -> None:
        super().__init__()
        self.encoder = Encoder(shape, dropout)
        self.projection = Linear(shape.width, shape.predictor_width)
        self.ctc = Linear(shape.width, tokens) if shape.has_second_ctc else None
        self.predictor = Predictor(shape, tokens, dropout)
        self.joint = Joint(shape.predictor_width, tokens, shape.durations)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The frames as the joint network reads them, and their lengths."""
        x, lengths = self.encoder(features, lengths)
        return self.projection(x), lengths
