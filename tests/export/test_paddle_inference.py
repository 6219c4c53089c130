"""An export computes what the live model does, and one that does not is refused."""

from types import SimpleNamespace

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.errors import RunError
from paddlespeech_ckpt.export.paddle_inference import export_for_inference
from paddlespeech_ckpt.models.ctc.task import CtcTask
from paddlespeech_ckpt.models.table import MODELS
from tests.support import fitting
from tests.support.processes import ROOT, cli

RNG = np.random.default_rng(1)
# The sizes differ from those with which the export checks itself.
FEATURES = {
    "features": RNG.normal(size=(3, 41, 8)).astype("float32"),
    "lengths": np.array([41, 30, 9]),
}
INPUTS = {
    "deepspeech2": FEATURES,
    "conformer": FEATURES,
    "fastspeech2": {
        "tokens": RNG.integers(2, 12, size=(1, 23)),
        "lengths": np.array([23]),
        "speakers": np.array([1]),
        "speed": np.array([0.3], "float32"),
        "pitch_shift": np.array([0.5], "float32"),
    },
    "vocos": {"log_mel": RNG.normal(-4, 1, size=(3, 31, 8)).astype("float32")},
}


def run_exported(folder, inputs):
    """As a user's program does it, with Paddle Inference alone and its default config."""
    (program,) = (path for path in folder.glob("model.*") if path.suffix in (".json", ".pdmodel"))
    config = paddle.inference.Config(str(program), str(folder / "model.pdiparams"))
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)
    for name, array in inputs.items():
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    names = predictor.get_output_names()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in names]


@pytest.mark.parametrize("name", INPUTS)
def test_an_export_gives_the_live_models_output(name, tmp_path):
    run, folder = ROOT / "tests/formats/v1_runs" / name, tmp_path / "exported"
    cli("export", run, "--format", "inference", "--out", folder).expect(0)

    exported = run_exported(folder, INPUTS[name])

    live = load_model(run).model(*map(paddle.to_tensor, INPUTS[name].values()))
    for actual, expected in zip(exported, live if isinstance(live, tuple) else [live], strict=True):
        assert actual.shape == tuple(expected.shape)
        assert actual.any()
        np.testing.assert_allclose(actual, expected.numpy(), atol=1e-4)


VARIANTS = [
    *((name, "") for name in MODELS if name not in ("transducer", "parakeet")),
    ("transducer", "model.head=ctc"),  # The other heads are refused.
    ("vocos", "model.griffin_lim=2"),
]


@pytest.mark.parametrize(("name", "override"), VARIANTS)
def test_every_model_is_right_under_the_default_config(name, override, tmp_path):
    recipe = fitting.recipe_of(name, tmp_path)
    task, _ = fitting.prepare(tmp_path, recipe, overrides=override.split())
    paddle.seed(0)
    network = task.build_model()
    for weight in network.parameters():  # A weight that starts at zero would hide its inputs.
        if not weight.numpy().any():
            weight.set_value(paddle.randn(weight.shape) / 8)
    network.eval()
    inputs = task.export_inputs(31)
    with paddle.no_grad():
        live = network(*map(paddle.to_tensor, inputs.values()))
    expected = (live[0] if isinstance(live, tuple) else live).numpy()
    tolerance = getattr(network, "export_tolerance", 1e-3) * np.abs(expected).max()

    export_for_inference(task, network, {}, tmp_path / "exported")

    actual = run_exported(tmp_path / "exported", inputs)[0]
    np.testing.assert_allclose(actual, expected, atol=tolerance)
    if isinstance(task, CtcTask):  # Its convolutions may span more than a very short clip.
        shortest = {"features": inputs["features"][:1, :1], "lengths": np.array([1])}
        logits, lengths = run_exported(tmp_path / "exported", shortest)
        assert lengths.tolist() == [1]
        assert np.isfinite(logits).all()


class Tricky(paddle.nn.Layer):
    """A user's own layer, with a result that is read twice, padding, and sums in float64."""

    def __init__(self):
        super().__init__()
        self.norm = paddle.nn.LayerNorm(4)

    def forward(self, x):
        y = self.norm(x)
        padded = paddle.nn.functional.pad(y.sin(), [0, 0, 1, 2, 0, 0], value=0.5)
        wide = y.astype("float64")
        return y.cos(), padded, ((wide + wide.exp()) / 4).astype("float32")


def test_a_layer_of_ones_own_is_right_under_the_default_config(tmp_path):
    def inputs_of(size):
        return {"x": RNG.normal(size=(2, size, 4)).astype("float32")}

    inputs = inputs_of(5)
    x = paddle.to_tensor(inputs["x"])
    export_for_inference(SimpleNamespace(export_inputs=inputs_of), Tricky(), {}, tmp_path / "out")
    loaded = paddle.jit.load(str(tmp_path / "out/model"))
    for outputs in (run_exported(tmp_path / "out", inputs), loaded(x)):
        for actual, expected in zip(outputs, Tricky()(x), strict=True):
            np.testing.assert_allclose(actual, expected.numpy(), atol=1e-5)


class TwoFaced(paddle.nn.Layer):
    """Its second output is `spoiled` when it is exported, and right when it is live."""

    def __init__(self, spoiled):
        super().__init__()
        self.linear = paddle.nn.Linear(2, 2)
        self.spoiled = spoiled

    def forward(self, x):
        y = self.linear(x)
        return y, (y + 0 if paddle.in_dynamic_mode() else self.spoiled(y))


FLAWS = {
    "one percent off": (lambda y: y * 1.01, 12),
    "not a number": (lambda y: (-1 - y.abs()).sqrt(), 12),
    "wrong only for a long input": (lambda y: y[:100], 200),
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_wrong_export_is_refused_and_leaves_nothing(flaw, tmp_path):
    spoiled, length = FLAWS[flaw]
    task = SimpleNamespace(export_inputs=lambda size: {"x": np.ones((size, 2), "float32")})
    with pytest.raises(RunError, match=f"length {length}"):
        export_for_inference(task, TwoFaced(spoiled), {}, tmp_path / "exported")
    assert not list(tmp_path.iterdir())
