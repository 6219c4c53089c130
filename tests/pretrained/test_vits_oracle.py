"""The posterior encoder, losses and gradients against Piper's training code, on random weights."""

import sys
import types
from unittest import mock

import numpy as np
import pytest

from paddlespeech_ckpt.audio.io import read_audio
from paddlespeech_ckpt.devices.weights import load_weights
from paddlespeech_ckpt.models.vits.piper.weights import convert_discriminators, convert_generator
from tests.support import fitting

pytestmark = [pytest.mark.pretrained, pytest.mark.filterwarnings("ignore")]
torch = pytest.importorskip("torch")
lightning = pytest.importorskip("piper.train.vits.lightning")
spectrogram_torch = pytest.importorskip("piper.train.vits.mel_processing").spectrogram_torch

RATE, N_FFT, HOP, BINS, SEGMENT = 8000, 256, 64, 20, 8
NAMES = {
    "mel": "mel",
    "kl": "kl",
    "duration": "dur",
    "adversarial": "gen",
    "discriminator": "disc",
}
CASES = {
    # Wide enough for Winograd's algorithm.
    "one speaker, as x_low": (1, 96, "2", ((1, 2), (2, 6))),
    "several speakers, as high": (2, 12, "1", ((1, 3, 5), (1, 3, 5))),
}


def search(paths, scores, frames, tokens):
    """The alignment search, cell by cell. Piper's wheel lacks its own, which is in Cython."""
    for path, table, height, width in zip(paths, scores, frames, tokens, strict=True):
        best = {0: (float(table[0, 0]), [0])}
        for row in table[1:height].tolist():
            before, best = best, {}
            for token in range(min(width, len(before) + 1)):
                score, steps = max(before[n] for n in (token - 1, token) if n in before)
                best[token] = score + row[token], [*steps, token]
        path[range(height), best[width - 1][1]] = 1


@pytest.fixture(autouse=True)
def _with_a_search(monkeypatch):
    core = types.SimpleNamespace(maximum_path_c=search)
    monkeypatch.setitem(sys.modules, "piper.train.vits.monotonic_align.monotonic_align.core", core)


def ours_for(folder, speakers, width, block, dilations):
    recipe = f"""\
task: tts
data: {{sample_rate: {RATE}, n_fft: {N_FFT}, hop_length: {HOP}, mel_bins: {BINS}}}
model:
  {{name: vits, width: {width}, latent_width: 6, feed_forward: 20, encoder_layers: 2,
   segment_frames: {SEGMENT}, speaker_width: {5 * (speakers > 1)},
   decoder: {{channels: 16, upsample_scales: [8, 4, 2], block_kernels: [3, 5],
     block_dilations: {list(map(list, dilations))}, second_convolution: {block == "1"}}}}}
"""
    rows = [row | {"speaker": f"s{n % speakers}"} for n, row in enumerate(fitting.short_rows(2))]
    return fitting.prepare(folder, recipe, rows)


def theirs_for(tokens, speakers, width, block, dilations):
    torch.manual_seed(0)
    model = lightning.VitsModel(
        num_symbols=tokens,
        num_speakers=speakers,
        gin_channels=5 * (speakers > 1),
        sample_rate=RATE,
        filter_length=N_FFT,
        win_length=N_FFT,
        hop_length=HOP,
        mel_channels=BINS,
        segment_size=SEGMENT * HOP,
        hidden_channels=width,
        inter_channels=6,
        filter_channels=20,
        n_layers=2,
        resblock=block,
        resblock_kernel_sizes=(3, 5),
        resblock_dilation_sizes=dilations,
        upsample_initial_channel=16,
        upsample_rates=(8, 4, 2),
        upsample_kernel_sizes=(16, 8, 4),
        mos_metric=None,
    )
    for layer in model.model_g.modules():
        if hasattr(layer, "weight_g"):  # so that the gradients are those of our plain weights
            torch.nn.utils.remove_weight_norm(layer)
    for parameter in model.model_g.parameters():  # Many begin as zeros or ones, which hide faults.
        parameter.data += 0.05 * torch.randn_like(parameter)
    return model.eval()


def their_batch(task, batch):
    """Their spectrograms of the same recordings, and our tokens."""
    clips = (read_audio(utterance.audio, RATE) for utterance in batch["utterances"])
    clips = [torch.tensor(task.assets.frontend.extract(clip).ravel()) for clip in clips]
    spectrograms = [spectrogram_torch(x[None], N_FFT, RATE, HOP, N_FFT)[0].T for x in clips]
    pad = torch.nn.utils.rnn.pad_sequence
    return lightning.Batch(
        phoneme_ids=as_torch(batch["tokens"]),
        phoneme_lengths=as_torch(batch["tokens_lengths"]),
        spectrograms=pad(spectrograms, batch_first=True).mT,
        spectrogram_lengths=torch.tensor([len(x) for x in spectrograms]),
        audios=pad(clips, batch_first=True)[:, None],
        audio_lengths=torch.tensor([len(x) for x in clips]),
        speaker_ids=as_torch(batch["speakers"]),
    )


def as_torch(tensor):
    return torch.tensor(tensor.numpy())


def with_our_draws(batch):
    """Has PyTorch draw the noise and the segments of our batch."""
    places = as_torch(batch["spectrogram_lengths"]) - SEGMENT + 1
    return mock.patch.multiple(
        torch,
        randn_like=lambda like: as_torch(batch["latent_noise"]).mT,
        randn=lambda *shape: as_torch(batch["duration_noise"]).mT,
        rand=lambda shape: (as_torch(batch["segment_start"]) + 0.5) / places,
    )


def arrays(named):
    return {name: tensor.detach().numpy() for name, tensor in named}


def assert_same_gradients(network, expected, tolerance):
    found = {path: parameter.grad.numpy() for path, parameter in network.named_parameters()}
    assert found.keys() == expected.keys()
    for path, gradient in expected.items():
        error = np.linalg.norm(found[path] - gradient)
        assert error <= tolerance * np.linalg.norm(gradient) + 1e-5, path


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_training_step_agrees_with_pipers(tmp_path, case):
    task, batch = ours_for(tmp_path, *case)
    assert len({*batch["spectrogram_lengths"].tolist()}) == 2, "nothing is padded"
    theirs, inputs = theirs_for(len(task.tokens), *case), their_batch(task, batch)
    network = task.build_model()
    discriminators = task.auxiliary_networks()["discriminator"]
    load_weights(network, convert_generator(arrays(theirs.model_g.named_parameters())))
    load_weights(discriminators, convert_discriminators(arrays(theirs.model_d.named_parameters())))
    network.eval()

    vectors = theirs.model_g.emb_g(inputs.speaker_ids)[:, :, None] if case[0] > 1 else None
    expected = theirs.model_g.enc_q(inputs.spectrograms, inputs.spectrogram_lengths, vectors)[1:3]
    found = task.posterior(network, batch, network.speaker_vectors(batch["speakers"]))
    for ours, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), wanted.detach().mT.numpy(), atol=1e-4)

    with with_our_draws(batch):
        generator_loss, discriminator_loss, terms = theirs._compute_loss(inputs)
    losses = task.loss(network, batch | {"step": 1})
    wanted = {name: float(terms[their_name]) for name, their_name in NAMES.items()}
    wanted |= {
        "feature": float(terms["fm"]) / 2,
        "loss": float(generator_loss + discriminator_loss),
    }
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(wanted, rel=1e-4)

    losses["loss"].backward()
    for part, loss, model, convert in (
        (network, generator_loss, theirs.model_g, convert_generator),
        (discriminators, discriminator_loss, theirs.model_d, convert_discriminators),
    ):
        names, parameters = zip(*model.named_parameters(), strict=True)
        gradients = zip(names, torch.autograd.grad(loss, parameters), strict=True)
        assert_same_gradients(part, convert(arrays(gradients)), 2e-3)
