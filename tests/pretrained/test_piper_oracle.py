"""Piper's released voices against ONNX Runtime, and its other files against PyTorch."""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import paddle
import pytest

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.checkpoint.torch_files import TorchFile
from paddlespeech_ckpt.inference.bundle import open_model
from paddlespeech_ckpt.inference.pretrained_models import load_pretrained_weights
from paddlespeech_ckpt.inference.usable import for_inference
from paddlespeech_ckpt.models.table import MODELS
from paddlespeech_ckpt.pretrained.piper.source import PiperSource
from paddlespeech_ckpt.recipe.loading import load_recipe
from paddlespeech_ckpt.recipe.task_building import create_task
from tests.support.piper import SAMPLE, assert_same_speech, piper_says

pytestmark = [pytest.mark.pretrained, pytest.mark.filterwarnings("ignore")]
torch = pytest.importorskip("torch")
models = pytest.importorskip("piper.train.vits.models")

TEXT = "Well, it costs $5."
QUIET = ["model.noise_scale=0", "model.duration_noise_scale=0"]
DECODER = {
    "resblock": "1",
    "resblock_kernel_sizes": (3, 5),
    "resblock_dilation_sizes": ((1, 3, 5), (1, 2, 4)),
    "upsample_rates": (8, 2, 2),
    "upsample_initial_channel": 16,
    "upsample_kernel_sizes": (16, 4, 4),
}


def we_say(path, speaker=None):
    task, network = open_model(Path(path), "cpu", overrides=QUIET)
    return for_inference(task, network).synthesize(TEXT, speaker), task


@pytest.mark.parametrize("name", ["en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"])
def test_a_released_voice_says_what_it_says_in_piper(name):
    try:
        source = PiperSource(name)
    except InputError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(str(error))
    assert len(source.revision) == 40
    samples, task = we_say(name)
    (expected,) = piper_says(source.weights_file, TEXT, noise_scale=0, noise_w_scale=0)
    print(f"{name} differs by {np.abs(samples - expected).max():.1e}")
    assert_same_speech(samples, expected, 1e-3)
    assert "posterior_encoder." in task.new_layers
    assert "duration_predictor.flow.couplings.0." in task.new_layers


@pytest.fixture(scope="module")
def generator():
    torch.manual_seed(0)
    network = models.SynthesizerTrn(
        170, 65, 8, 6, 8, 12, 2, 2, 3, 0.1, **DECODER, n_speakers=3, gin_channels=5
    )
    for parameter in network.parameters():
        parameter.data += 0.15 * torch.randn_like(parameter)
    return network.eval()


def test_an_onnx_with_several_speakers_says_what_it_says_in_piper(generator, tmp_path):
    class Speaking(torch.nn.Module):
        def forward(self, ids, lengths, scales, speaker):
            return self.infer(ids, lengths, speaker, *scales)[0].unsqueeze(1)

    exported = Speaking()  # As in Piper's export, the tensors' names have no prefix.
    exported._modules, exported.infer = generator._modules, generator.infer
    inputs = torch.arange(9)[None], torch.tensor([9]), torch.ones(3), torch.tensor([0])
    path = tmp_path / "voice.onnx"
    torch.onnx.export(
        exported.eval(),
        inputs,
        path,
        opset_version=15,
        dynamo=False,
        input_names=["input", "input_lengths", "scales", "sid"],
        output_names=["output"],
        dynamic_axes={"input": [1], "output": [3]},
    )
    shutil.copy(SAMPLE / "config.json", f"{path}.json")
    assert_same_speech(we_say(path, "bob")[0], *piper_says(path, TEXT, speaker_id=1))


def test_a_checkpoint_brings_its_discriminators(generator, tmp_path):
    theirs = models.MultiPeriodDiscriminator()
    for layer in theirs.discriminators[1].convs:  # the newer form of weight normalisation
        torch.nn.utils.remove_weight_norm(layer)
        torch.nn.utils.parametrizations.weight_norm(layer)
    state = torch.nn.ModuleDict({"model_g": generator, "model_d": theirs}).state_dict()
    # The first Piper stored its whole command line, with paths and other objects.
    settings = DECODER | {"dataset": [tmp_path], "arguments": argparse.Namespace(seed=1)}
    torch.save({"state_dict": state, "hyper_parameters": settings}, tmp_path / "a.ckpt")
    shutil.copy(SAMPLE / "config.json", tmp_path)

    overrides = [f"model.pretrained={json.dumps(str(tmp_path / 'a.ckpt'))}"]
    recipe = load_recipe("tts/vits", overrides, kinds=("configs",))
    task = create_task(recipe, MODELS["vits"].learn_assets(recipe, ()))
    load_pretrained_weights(task, task.build_model())
    (ours,) = task.auxiliary_networks().values()
    samples = np.random.default_rng(0).normal(size=(1, 300)).astype(np.float32)
    for judge, expected in zip(ours.judges, theirs.discriminators, strict=True):
        scores = expected(torch.tensor(samples)[None])[0].detach().numpy()
        actual = judge(paddle.to_tensor(samples))[-1].numpy()
        np.testing.assert_allclose(np.sort(actual, None), np.sort(scores, None), atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int64"])
def test_tensors_of_any_type_and_layout_are_read(tmp_path, dtype):
    whole = (10 * torch.randn(4, 5)).to(getattr(torch, dtype))
    tensors = {"whole": whole, "view": whole.T[1:, ::2], "number": whole[2, 3]}
    torch.save(tensors, tmp_path / "a.pt")
    file = TorchFile(tmp_path / "a.pt")
    for name, array in file.read(file.content).items():
        np.testing.assert_array_equal(array, tensors[name].float().numpy(), strict=True)
