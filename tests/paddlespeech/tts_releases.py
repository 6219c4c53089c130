"""Voices and vocoders of PaddleSpeech's own classes with random weights, packed as its releases.

`write_samples` wrote tests/formats/paddlespeech_tts.
"""

import shutil
from pathlib import Path

import numpy as np
import paddle
import yaml

from tests.paddlespeech import tts_configs

MANDARIN = ["n", "h", "sh", "j", "i2", "i3", "ao3", "iii4", "ie4", "sp"]
ENGLISH = ["W", "N", "T", "Z", "R", "AH1", "UW1", "IH1", "OW0", "sp"]


def randomise(model, seed=0):
    """Fresh biases are 0 and fresh scales 1, which would hide tensors that were mixed up."""
    rng = np.random.default_rng(seed)
    for name, tensor in model.state_dict().items():
        values, noise = tensor.numpy(), rng.normal(size=tensor.shape).astype("float32")
        if name.endswith(("_variance", "weight_g")):
            tensor.set_value(1 + 0.2 * np.tanh(noise))
        elif values.ndim == 1 or "embed" in name:
            tensor.set_value(values + 0.1 * noise)
    model.eval()
    return model


def write_statistics(path, size, seed):
    rng = np.random.default_rng(seed)
    statistics = np.stack([rng.normal(-2, 0.3, size), rng.uniform(0.5, 1, size)]).astype("float32")
    np.save(path, statistics)
    return paddle.to_tensor(statistics)


def write_id_map(path, names):
    path.write_text("".join(f"{name} {number}\n" for number, name in enumerate(names)))


def write_voice(folder, config, phones, speakers=None):
    """Return PaddleSpeech's object for synthesis, which has the network as `acoustic_model`."""
    from paddlespeech.t2s.models.fastspeech2 import FastSpeech2, FastSpeech2Inference
    from paddlespeech.t2s.modules.normalizer import ZScore

    folder.mkdir(parents=True)
    table = ["<pad>", "<unk>", *phones, "<eos>"]
    write_id_map(folder / "phone_id_map.txt", table)
    if speakers:
        write_id_map(folder / "speaker_id_map.txt", speakers)
    paddle.seed(0)
    count = len(speakers) if speakers else None
    model = randomise(FastSpeech2(len(table), config["n_mels"], spk_num=count, **config["model"]))
    model.duration_predictor.linear.bias.set_value(np.float32([1.2]))
    np.save(folder / "pitch_stats.npy", np.float32([[5.0], [0.3]]))
    np.save(folder / "energy_stats.npy", np.float32([[9.0], [8.0]]))
    statistics = write_statistics(folder / "speech_stats.npy", config["n_mels"], seed=1)
    _write_snapshot(folder, config, {"main_params": model.state_dict()})
    return FastSpeech2Inference(ZScore(*statistics), model)


def write_vocoder(folder, config):
    """Return PaddleSpeech's object for synthesis, and the discriminators."""
    from paddlespeech.t2s.models import hifigan
    from paddlespeech.t2s.modules.normalizer import ZScore

    folder.mkdir(parents=True)
    paddle.seed(0)
    generator = randomise(hifigan.HiFiGANGenerator(**config["generator_params"]))
    discriminator = randomise(
        hifigan.HiFiGANMultiScaleMultiPeriodDiscriminator(**config["discriminator_params"])
    )
    statistics = write_statistics(folder / "feats_stats.npy", config["n_mels"], seed=2)
    networks = {"generator_params": generator, "discriminator_params": discriminator}
    _write_snapshot(folder, config, {key: net.state_dict() for key, net in networks.items()})
    return hifigan.HiFiGANInference(ZScore(*statistics), generator), discriminator


def _write_snapshot(folder, config, state):
    (folder / "default.yaml").write_text(yaml.safe_dump(config))
    paddle.save({"epoch": 1, "iteration": 10} | state, str(folder / "snapshot_iter_10.pdz"))


def pack(folder):
    return Path(shutil.make_archive(str(folder), "zip", folder.parent, folder.name))


def write_samples(out):
    """A tiny English voice with two speakers, its vocoder, and what PaddleSpeech makes of them."""
    features = {"fs": 8000, "n_fft": 512, "n_shift": 120, "win_length": 400, "fmax": 3800}
    features["n_mels"] = 16
    config = tts_configs.fastspeech2(width=12, speaker_width=4) | features
    voice = write_voice(out / "voice", config, ENGLISH, ["p225", "p226"])
    config = features | {
        key: value for key, value in tts_configs.hifigan().items() if key not in features
    }
    config["generator_params"] |= {
        "in_channels": 16, "channels": 16, "upsample_scales": [8, 5, 3],
        "upsample_kernel_sizes": [16, 10, 6], "resblock_kernel_sizes": [3],
        "resblock_dilations": [[1, 3]],
    }  # fmt: skip
    discriminator = config["discriminator_params"]
    discriminator |= {"scales": 1, "periods": [3]}
    discriminator["scale_discriminator_params"] |= {"downsample_scales": [4]}
    vocoder, _ = write_vocoder(out / "vocoder", config)
    ids = [2 + ENGLISH.index(phone) for phone in ["W", "AH1", "N", "sp", "T", "UW1"]]
    samples = vocoder(voice(paddle.to_tensor(ids), spk_id=paddle.to_tensor([1])))
    np.save(out / "p226_says_one_two.npy", samples.numpy()[:, 0])
    for name in ("voice", "vocoder"):
        pack(out / name)
        shutil.rmtree(out / name)
