import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.processes import ROOT, fresh_cli


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist_works_outside_the_checkout(tmp_path):
    source = shutil.copytree(
        ROOT,
        tmp_path / "source",
        ignore=shutil.ignore_patterns(".*", "runs", "*.egg-info", "build"),
    )
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, source],
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    shutil.rmtree(source)
    assert (site / "paddlespeech_ckpt/builtin/recipes/sample/corpus/audio/test_000.ogg").exists()
    (site / "paddlespeech_ckpt/builtin/recipes/sample/asr.yaml").rename(
        site / "paddlespeech_ckpt/builtin/recipes/sample/wheel.yaml"
    )
    brief = (
        "--set=train.stop=1 step",
        "--set=data.speeds=[1]",
        "--set=model={channels: 8, hidden: 8}",
    )
    fresh_cli(
        "train", "sample/wheel", "--out", "run", *brief, env={"PYTHONPATH": str(site)}, cwd=tmp_path
    ).expect(0)
    assert (tmp_path / "run/results.json").exists()


def test_without_paddle_the_install_commands_are_printed(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['paddle'] = None")
    env = {"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    message = fresh_cli("train", "sample/asr", "--out", tmp_path, env=env).refusal()
    assert "pip install paddlepaddle " in message
    assert 'pip install "paddlepaddle-gpu>=' in message
