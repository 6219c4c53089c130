"""PaddleSpeech's files for a U2, written as its examples and its releases have them."""

import json
import tarfile

import numpy as np
import yaml

LETTERS = ["<blank>", "<unk>", "<space>", *"abcdefghijklmnopqrstuvwxyz", "<eos>"]
PREPROCESS = {
    "process": [
        {"type": "fbank_kaldi", "fs": 16000, "n_mels": 80, "n_shift": 160, "dither": 0.1},
        {"type": "cmvn_json", "cmvn_path": "data/mean_std.json"},
        {"type": "time_warp", "max_time_warp": 5, "inplace": True, "mode": "PIL"},
        {"type": "freq_mask", "F": 30, "n_mask": 2, "inplace": True, "replace_with_zero": False},
        {"type": "time_mask", "T": 40, "n_mask": 2, "inplace": True, "replace_with_zero": False},
    ]
}
STREAMING = {"causal": True, "use_dynamic_chunk": True, "cnn_module_norm": "layer_norm"}
MEAN = np.linspace(8, 12, 80)


def config(width=256, layers=12, decoder_layers=6, feed_forward=2048, reverse=0, **encoder):
    """The sizes default to those of its AISHELL and LibriSpeech Conformers."""
    shared = {"attention_heads": 4, "linear_units": feed_forward, "dropout_rate": 0.1}
    return {
        "cmvn_file": None,
        "cmvn_file_type": "json",
        "encoder": "conformer",
        "encoder_conf": shared | {"output_size": width, "num_blocks": layers} | encoder,
        "decoder": "bitransformer" if reverse else "transformer",
        "decoder_conf": shared | {"num_blocks": decoder_layers, "r_num_blocks": reverse},
        "model_conf": {"ctc_weight": 0.3, "lsm_weight": 0.1, "reverse_weight": reverse and 0.3},
        "train_manifest": "data/manifest.train",
        "vocab_filepath": "data/lang_char/vocab.txt",
        "spm_model_prefix": "",
        "unit_type": "char",
        "preprocess_config": "conf/preprocess.yaml",
        "batch_size": 32,
        "n_epoch": 150,
        "accum_grad": 8,
        "global_grad_clip": 5.0,
        "optim": "adam",
        "optim_conf": {"lr": 0.002, "weight_decay": 1e-6},
        "scheduler": "warmuplr",
        "scheduler_conf": {"warmup_steps": 25000, "lr_decay": 1.0},
    }


TINY = config(width=8, layers=1, decoder_layers=1, feed_forward=8, cnn_module_kernel=3, **STREAMING)


def tiny_weights(tokens, seed=0):
    """Random tensors for `TINY`, under PaddleSpeech's names."""
    encoder, decoder = "encoder.encoders.0.", "decoder.decoders.0."
    attentions = (encoder + "self_attn", decoder + "self_attn", decoder + "src_attn")
    feeds = (encoder + "feed_forward", encoder + "feed_forward_macaron", decoder + "feed_forward")
    norms = [encoder + f"norm_{name}" for name in ("ff", "ff_macaron", "mha", "conv", "final")]
    norms += [encoder + "conv_module.norm", "encoder.after_norm", "decoder.after_norm"]
    layers = {
        **{f"{a}.linear_{name}": (8, 8) for a in attentions for name in ("q", "k", "v", "out")},
        **{f"{feed}.w_{n}": (8, 8) for feed in feeds for n in (1, 2)},
        **dict.fromkeys([*norms, *(f"{decoder}norm{n}" for n in (1, 2, 3))], (8,)),
        **{f"{decoder}concat_linear{n}": (16, 8) for n in (1, 2)},
        encoder + "conv_module.pointwise_conv1": (16, 8, 1),
        encoder + "conv_module.depthwise_conv": (8, 1, 3),
        encoder + "conv_module.pointwise_conv2": (8, 8, 1),
        "encoder.embed.conv.0": (8, 1, 3, 3),
        "encoder.embed.conv.2": (8, 8, 3, 3),
        "encoder.embed.out.0": (8 * 19, 8),
        "decoder.output_layer": (8, tokens),
        "ctc.ctc_lo": (8, tokens),
    }
    shapes = {
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": s[1:] if len(s) == 2 else s[:1] for name, s in layers.items()},
        **{f"{encoder}self_attn.pos_bias_{name}": (4, 2) for name in "uv"},
        encoder + "self_attn.linear_pos.weight": (8, 8),
        "decoder.embed.0.weight": (tokens, 8),
    }
    rng = np.random.default_rng(seed)
    return {name: rng.normal(0, 0.5, shape).astype("float32") for name, shape in shapes.items()}


def write_example(root, values, symbols=LETTERS):
    """An example's folder without weights. Returns the folder in which they belong."""
    sums = {"mean_stat": MEAN * 10, "var_stat": (MEAN**2 + 16) * 10}
    sums = {key: row.tolist() for key, row in sums.items()} | {"frame_num": 10}
    for name, text in {
        "conf/conformer.yaml": yaml.safe_dump(values),
        "conf/transformer.yaml": yaml.safe_dump(values | {"encoder": "transformer"}),
        "conf/preprocess.yaml": yaml.safe_dump(PREPROCESS),
        "data/mean_std.json": json.dumps(sums),
        "data/lang_char/vocab.txt": "".join(f"{symbol}\n" for symbol in symbols),
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (checkpoints := root / "exp/conformer/checkpoints").mkdir(parents=True)
    return checkpoints


def pack(root):
    """The release of an example's folder."""
    (root / "model.yaml").write_bytes((root / "conf/conformer.yaml").read_bytes())
    with tarfile.open(archive := root.with_suffix(".tar.gz"), "w:gz", compresslevel=1) as tar:
        tar.add(root, ".")
    return archive
