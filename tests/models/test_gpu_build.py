"""What the models would ask of CUDA, against the kernels of paddlepaddle-gpu 2.6.2.

Run with that build, which needs no GPU: pytest -m gpu_build
A model joins with its row in `runs.TINY_BY_TASK`, and one in `READS_PER_MICROBATCH`.
"""

import math

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import load_model
from paddlespeech_ckpt.checkpoint.run_folder import RunFolder
from paddlespeech_ckpt.job import assembly, first_weights
from paddlespeech_ckpt.job.resume.plan import ResumePlan
from paddlespeech_ckpt.job.setup import set_up
from paddlespeech_ckpt.models.fastspeech2 import network as fastspeech2
from paddlespeech_ckpt.modules.alignment import alignment_path
from paddlespeech_ckpt.modules.kernels import gpu as gpu_forms
from paddlespeech_ckpt.modules.transformer import Attention, padding_bias
from paddlespeech_ckpt.recipe.loading import load_recipe
from tests.support import runs
from tests.support.simulated_gpu import DTYPE_NAMES, autocast, simulated_gpu
from tests.support.using import use

pytestmark = pytest.mark.gpu_build

RECIPES = {"deepspeech2": runs.TINY} | runs.TINY_BY_TASK
# Heads of 8 are the smallest that fused attention takes.
WIDE_HEADS = ("model.width=16", "model.heads=2")
CASES = [(name, ()) for name in RECIPES] + [("conformer", WIDE_HEADS), ("tts", WIDE_HEADS)]
READS_PER_MICROBATCH = {
    "deepspeech2": {"warpctc": 1, "rnn": 1},  # one for each GRU
    "conformer": {"warpctc": 2},  # The intermediate loss follows the last one at once.
    "u2": {"warpctc": 1},
    # A transducer's loss reads the frames' and the labels' lengths, the labels, and the lattice.
    "transducer": {"warpctc": 1, "rnn": 1, "values": 4},
    "parakeet": {"rnn": 2, "values": 4},
    "whisper": {},
    "tts": {},
    "vits": {},
    "vocoder": {},
    "wav2vec2": {"warpctc": 1},
}


@pytest.fixture
def gpu():
    with simulated_gpu() as simulated:
        yield simulated


def updater_of(name, folder, *overrides):
    """A recipe's updater at a step that trains all of its models, and that step's batches."""
    recipe = load_recipe(str(runs.write_recipe(folder, RECIPES[name])), overrides)
    run = RunFolder(folder / "run")
    setup = set_up(ResumePlan(recipe, run))
    built = assembly.Assembly(setup, first_weights.build_models(setup.task))
    built.updater.dry_run(2**31)
    built.updater.state.iteration = 5
    return built.updater, setup.epochs.next_step(5)[1]


@pytest.mark.parametrize("precision", DTYPE_NAMES)
@pytest.mark.parametrize(("name", "overrides"), CASES)
def test_a_step_has_its_kernels_and_waits_only_where_it_must(
    gpu, tmp_path, name, overrides, precision
):
    updater, batches = updater_of(name, tmp_path, f"train.precision={precision}", *overrides)
    gpu.reads.clear()
    updater.update()
    updater.close()
    assert gpu.missing_kernels() == set()
    assert ("matmul_grad", DTYPE_NAMES[precision]) in gpu.kernels
    is_fused = ("flash_attn_grad", DTYPE_NAMES[precision]) in gpu.kernels
    has_wide_heads = overrides == WIDE_HEADS or name == "whisper"
    assert is_fused == (has_wide_heads and precision != "fp32")
    count = len(batches)
    in_kernels = {cause: count * reads for cause, reads in READS_PER_MICROBATCH[name].items()}
    values = in_kernels.get("values", 0) + 1  # the losses and the norms, read together
    assert gpu.reads == in_kernels | {"values": values}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", RECIPES)
def test_a_model_in_half_precision_has_its_kernels(trained, unbroken, name, dtype):
    run = unbroken() if name == "deepspeech2" else trained(name)[1]
    with simulated_gpu() as gpu:
        use(load_model(run, "gpu", dtype))
    assert gpu.missing_kernels() == set()
    assert ("matmul", dtype) in gpu.kernels


def test_the_check_finds_a_missing_kernel_and_a_read(gpu):
    gru, x = paddle.nn.GRU(2, 2), paddle.ones([1, 3, 2])
    for parameter in gru.parameters():
        parameter._to(dtype=paddle.float16)
    bool(gru(x.astype("float16"))[0][:, : x.sum().astype("int64")].sum() > 0)
    assert gpu.missing_kernels() >= {("rnn", "float16"), ("rnn_grad", "float16")}
    assert gpu.reads == {"rnn": 1, "slice": 1, "values": 1}


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_frame_positions_are_exact_in_a_long_utterance(gpu, precision):
    durations = np.random.default_rng(0).integers(1, 12, 500)
    assert durations.sum() > 2048
    counts = paddle.to_tensor(durations[None], "float32")
    with autocast(precision):
        path = alignment_path(counts, int(durations.sum()))
        found = fastspeech2._progress(path, counts)[0].numpy()
    angles = np.concatenate([(np.arange(n) + 0.5) / n * math.pi for n in durations])
    np.testing.assert_allclose(found, 4 * np.stack([np.cos(angles), np.sin(angles)], 1), atol=1e-5)


def attend(precision):
    """An attention's result, and the gradient of its input, on a padded batch."""
    paddle.seed(0)
    attention, x = Attention(16, 2, rotary=True), paddle.randn([3, 11, 16])
    x.stop_gradient = False
    with autocast(precision):
        result = attention(x, x, padding_bias(paddle.to_tensor([11, 6, 1]), x)).astype("float32")
    (result * result).sum().backward()
    return np.stack([result.numpy(), x.grad.numpy() / 10])


def test_fused_attention_agrees_with_the_cpus():
    expected = attend("fp32")
    with simulated_gpu() as gpu:
        found = attend("fp16")
    assert ("flash_attn_grad", "float16") in gpu.kernels
    np.testing.assert_allclose(found, expected, rtol=0.01, atol=0.01)


def test_only_padding_gets_a_mask(gpu, tmp_path):
    updater, _ = updater_of("whisper", tmp_path, "train.precision=bf16")
    sound, calls = gpu.flash_attention, set()

    def note(query, key, value, seed, mask, dropout, is_causal, *rest):
        calls.add((mask is not None, is_causal))
        return sound(query, key, value, seed, mask, dropout, is_causal, *rest)

    gpu.flash_attention = note
    updater.update()
    updater.close()
    assert (False, True) in calls  # the text's attention to itself
    assert (True, True) not in calls


@pytest.mark.parametrize("fault", ["absent", "ignores the mask", "is never causal"])
def test_a_fused_attention_that_fails_its_trial_is_not_used(caplog, fault):
    expected = attend("fp32")
    with simulated_gpu() as gpu:
        sound = gpu.flash_attention

        def faulty(query, key, value, seed, mask, *rest):
            if fault == "absent":
                raise NotImplementedError("FlashAttention is unsupported")
            if fault == "is never causal":
                return sound(query, key, value, seed, mask, rest[0], False)
            return sound(query, key, value, seed, None, *rest)

        gpu.flash_attention = faulty
        for _ in range(2):
            np.testing.assert_allclose(attend("fp16"), expected, rtol=0.01, atol=0.01)
    assert caplog.text.count("Using the plain one") == 1


def test_attention_is_not_fused_on_an_old_card_or_in_a_deterministic_run(gpu, monkeypatch):
    def can_fuse():
        gpu_forms._fused_attention_works.cache_clear()
        return gpu_forms.can_fuse_attention(paddle.ones([1, 2, 3, 64], "bfloat16"))

    assert can_fuse()
    paddle.set_flags({"FLAGS_cudnn_deterministic": True})
    try:
        assert not can_fuse()
    finally:
        paddle.set_flags({"FLAGS_cudnn_deterministic": False})
    with monkeypatch.context() as patch:
        patch.setattr(paddle.device.cuda, "get_device_capability", lambda: (7, 5))
        assert not can_fuse()
