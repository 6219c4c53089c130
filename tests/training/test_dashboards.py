"""What VisualDL's server and TensorBoard's reader find in a run."""

import io
import json
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from PIL import Image

from paddlespeech_ckpt import Snapshot, Trainer, VisualDL, report
from paddlespeech_ckpt.training.extensions.tensorboard import TensorBoard
from paddlespeech_ckpt.training.media import Picture, Sound
from tests.support import runs, scripts
from tests.support.loopback import HOST
from tests.support.processes import wait_until


@contextmanager
def visualdl_server(logdir):
    """Yields a function that asks the API of a real server."""
    with socket.create_server((HOST, 0)) as reserved:
        port = reserved.getsockname()[1]
    line = [sys.executable, "-m", "visualdl.server.app", "--disable-telemetry", "--host", HOST]
    line += [f"--port={port}", f"--logdir={logdir}", "--cache-timeout=1e-9"]  # 0 means for ever
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(question):
        with suppress(OSError), opener.open(f"http://{HOST}:{port}/app/api/{question}") as answer:
            return json.load(answer)["data"]

    with subprocess.Popen(line, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: ask("runs"))
            yield ask
        finally:
            server.kill()


def train_script(out, dashboard, steps, level=0):
    """Reports `count`, which is the step plus `level`, and saves every third step."""
    trainer = Trainer(scripts.make_updater(), (steps, "iteration"), out, [dashboard])
    trainer.extend(lambda t: report("count", t.updater.state.iteration + level), priority=300)
    trainer.extend(Snapshot(), trigger=(3, "iteration"))
    trainer.run()


def lose_newest_checkpoint(out):
    shutil.rmtree(runs.checkpoints(out)[-1])


def test_a_visualdl_server_that_is_left_running_loses_no_point(out):
    logdir = out / "visualdl"

    def train(steps, level, **settings):
        dashboard = VisualDL(logdir, hyperparameters=settings, metrics=["count"])
        train_script(out, dashboard, steps, level)

    def points():
        return [(step, value) for _, step, value in ask(f"scalar/list?run={logdir}&tag=count")]

    train(5, 0, **{"optimizer.lr": 0.5, "data.sets[0]": "a"})
    with visualdl_server(logdir) as ask:
        first = [(step, step) for step in range(1, 6)]
        assert points() == first
        lose_newest_checkpoint(out)
        train(8, 100, lr=0.25)
        second = [(step, step + 100) for step in range(4, 9)]
        assert points() == first + second
        (row,) = ask("hparams/list")
    # The page's table looks a name up as a path, in which dots and brackets are separators.
    assert row["hparams"] == {"optimizer/lr": 0.5, "data/sets(0)": "a"}
    assert row["metrics"] == {"count": 108}
    # A server that starts now finds each step once, and the new settings.
    assert [(point.id, point.value) for point in runs.curve(logdir, "count")] == first[:3] + second
    (settings,) = runs.curve(logdir, "hparam", "hyper_parameters")
    assert [info.name for info in settings.hparam.hparamInfos] == ["lr"]


def test_visualdl_keeps_its_place_through_a_restart_from_step_zero(out):
    media = {"sound": Sound(bytes(70_000), 8000), "text": "", "n": 0}
    train_script(out, VisualDL(out / "visualdl", at_step_zero=media), 2)
    (file,) = (out / "visualdl").iterdir()
    size = file.stat().st_size
    shutil.rmtree(out / "checkpoints")
    train_script(out, VisualDL(out / "visualdl", at_step_zero=media), 2, level=10)
    assert file.stat().st_size == 2 * size
    assert [point.value for point in runs.curve(file.parent, "count")] == [11, 12]
    assert len(runs.curve(file.parent, "sound", "audio")) == 1


@pytest.mark.parametrize(("has_final_scores", "kept"), [(False, 1), (True, 0)])
def test_a_resume_keeps_a_scripts_own_final_names(out, has_final_scores, kept):
    options = {"at_step_zero": {"final/n": 1}, "has_final_scores": has_final_scores}
    for steps in (3, 4):
        train_script(out, VisualDL(out / "visualdl", **options), steps)
    assert len(runs.curve(out / "visualdl", "final/n")) == kept


def test_a_heat_map_puts_a_bright_line_between_matrices_on_one_scale():
    (row,) = Picture.heat_map(np.array([[0.0]]), np.array([[2.0], [1.0]])).pixels
    lowest, middle, highest = [0, 0, 20], [200, 60, 80], [255, 255, 200]
    assert row.tolist() == [lowest, highest, highest, highest, middle]


def read_tensorboard(logdir):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return EventAccumulator(str(logdir)).Reload()


def test_tensorboard_finds_each_step_once_and_every_kind_of_value(out):
    pixels = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    media = {"text": "你好", "picture": Picture(pixels), "sound": Sound(b"RIFF", 8000)}
    logdir = out / "tensorboard"
    train_script(out, TensorBoard(logdir, at_step_zero=media | {"broken": np.nan}), 5)
    lose_newest_checkpoint(out)
    train_script(out, TensorBoard(logdir), 6, level=100)
    events = read_tensorboard(logdir)
    points = [(point.step, point.value) for point in events.Scalars("count")]
    assert points == [(1, 1), (2, 2), (3, 3), (4, 104), (5, 105), (6, 106)]
    assert "broken" not in events.Tags()["scalars"]
    assert events.Tensors("text")[0].tensor_proto.string_val == ["你好".encode()]
    png = events.Images("picture")[0].encoded_image_string
    np.testing.assert_array_equal(Image.open(io.BytesIO(png)), pixels)
    (sound,) = events.Audio("sound")
    assert (sound.encoded_audio_string, sound.sample_rate) == (b"RIFF", 8000)


def test_a_script_without_checkpoints_leaves_the_earlier_curves_in_tensorboard(out):
    for steps in (2, 1):
        trainer = Trainer(scripts.make_updater(), (steps, "iteration"), out, [TensorBoard(out)])
        trainer.extend(lambda t: report("count", 1), priority=300)
        trainer.run()
    assert [point.step for point in read_tensorboard(out).Scalars("count")] == [1, 2, 1]


def test_a_recipe_writes_tensorboards_files_and_mirrors_them(recipe, out, tmp_path):
    from tensorboard.plugins.hparams import metadata

    options = "train.tensorboard=true", "train.stop=4 steps", f"checkpoint.mirror={tmp_path}/copy"
    runs.train(recipe, out, *options).expect(0)
    events = read_tensorboard(tmp_path / "copy/tensorboard")
    losses = [row["train/loss"] for row in runs.history(out)]
    assert [point.value for point in events.Scalars("train/loss")] == pytest.approx(losses)
    assert events.Scalars("final/test_wer")[0].step == 4
    (content,) = events.PluginTagToContent("hparams").values()
    settings = metadata.parse_session_start_info_plugin_data(content).hparams
    assert settings["optimizer.lr"].number_value == 3e-3
    assert settings["schedule.floor"].number_value == 0.01  # a default
    columns = runs.curve(out / "visualdl", "hparam", "hyper_parameters")[0].hparam.hparamInfos
    assert [column.name for column in columns[1:3]] == ["train/stop", "train/tensorboard"]
