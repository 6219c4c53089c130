"""Reading pretrained models from folders, and from a hub on this machine."""

import json
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save, save_file

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.pretrained.hub.source import Source, is_hub_name
from paddlespeech_ckpt.pretrained.settings import open_named
from paddlespeech_ckpt.text.normaliser import normalise_text
from tests.support import loopback
from tests.support.processes import Process, cli, free_ports

COMMIT = "c0ffee" + "0" * 34
VALUES = np.array([1.5, -2, 0.25], np.float32)
FILES = {"config.json": b'{"model_type": "bert"}', "model.safetensors": save({"w": VALUES})}
ADAPTER_FILES = {
    "adapter_config.json": b'{"peft_type": "LORA", "base_model_name_or_path": "owner/model"}',
    "adapter_model.safetensors": save({"base_model.model.w": 2 * VALUES}),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.json").write_bytes(FILES["config.json"])
    return tmp_path


def test_shards_in_any_precision_come_out_in_fp32(folder):
    types = {"a": np.float32, "b": np.float16, "c": ml_dtypes.bfloat16}
    for name, dtype in types.items():
        save_file({name: VALUES.astype(dtype)}, folder / f"{name}.safetensors")
    index = {"weight_map": {name: f"{name}.safetensors" for name in types}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    weights = Source(str(folder)).read_weights()
    assert {k: v.tobytes() for k, v in weights.items()} == dict.fromkeys(types, VALUES.tobytes())
    (folder / "b.safetensors").unlink()
    with pytest.raises(InputError, match=r"has no b\.safetensors"):
        Source(str(folder)).read_weights()


def test_missing_and_cut_off_weights_are_named(folder):
    with pytest.raises(InputError, match="save_pretrained"):
        Source(str(folder)).read_weights()
    (folder / "model.safetensors").write_bytes(FILES["model.safetensors"][:-3])
    with pytest.raises(InputError, match=r"model\.safetensors is cut off"):
        Source(str(folder)).read_weights()


def test_an_unsupported_architecture_is_named(folder, recipe):
    message = cli("evaluate", folder, recipe.with_name("dev.jsonl")).refusal()
    assert "the type 'bert', which is not supported" in message


def test_a_mistyped_run_is_not_looked_for_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    assert not is_hub_name("runs/frist")
    assert is_hub_name("openai/whisper-tiny")


class Hub(loopback.QuietHandler):
    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        content = FILES.get(name) if self.path.startswith("/owner/model/resolve/") else None
        if self.path.startswith("/owner/adapter/resolve/"):  # as on a mirror
            content = ADAPTER_FILES.get(name)
            name = name if content else "absent_from_a_mirror.json"
        self.send_response(200 if content else 404)
        if not content and name != "absent_from_a_mirror.json":  # A mirror gives no reason.
            known = self.path.startswith("/owner/model/")
            self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{name.replace(".", "")}"')
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        return content or b""

    def do_GET(self):
        content = self.do_HEAD()
        self.wfile.write(content[:9] if self.server.cuts_off and b"F32" in content else content)


def fetch(name, is_online):
    import time

    time.sleep = lambda seconds: None  # The hub's client pauses between its retries.
    try:
        source = open_named(name)
        if is_online:
            assert source.find("absent_from_a_mirror.json") is None
        print(source.revision, source.find("absent.json"), source.read_weights()["w"].tolist())
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


@pytest.mark.slow
def test_downloads_record_the_revision_work_offline_and_fail_with_one_message(tmp_path):
    def run(address, name="owner/model"):
        environment = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "no_proxy": "*"}
        environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
        return Process(fetch, name, address != nowhere, env=environment).wait()

    nowhere = f"http://{loopback.HOST}:{free_ports(1)[0]}"
    expected = f"{COMMIT} None {VALUES.tolist()}\n"
    assert "cannot be reached" in run(nowhere).refusal()
    with loopback.serve(Hub) as server:
        server.cuts_off = True
        assert "no public model of that name" in run(server.address, "owner/typo").refusal()
        assert (
            "model.safetensors of owner/model: the download broke" in run(server.address).refusal()
        )
        server.cuts_off = False
        assert run(server.address).expect(0).stdout == expected
        adapted = run(server.address, "owner/adapter").expect(0).stdout
        assert adapted == f"{COMMIT} None {(2 * VALUES).tolist()}\n"
    assert run(nowhere).expect(0).stdout == expected


@pytest.mark.parametrize(
    ("text", "normalised"),
    [
        ("Don\u2019t STOP, 'Mr. O'Neil' -- well-known!", "don't stop mr o'neil well known"),
        ("¿Qué tal? «Ёж»", "qué tal ёж"),
        ("İyi。", "iyi"),
        ("नमस्ते, दुनिया।", "नमस्ते दुनिया"),
    ],
)
def test_case_and_punctuation_are_normalised(text, normalised):
    assert normalise_text(text, ["punctuation", "lower"]) == normalised
    assert normalise_text(text, []) == text
