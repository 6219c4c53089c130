"""The pictures and sounds of generated speech."""

import io

import numpy as np
import pytest
import soundfile
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlespeech_ckpt.audio.mel import Mel
from paddlespeech_ckpt.data.utterance import Utterance
from paddlespeech_ckpt.tasks import fonts
from paddlespeech_ckpt.tasks.plots import plot
from paddlespeech_ckpt.tasks.previews import alignment_picture, speech_preview
from tests.support import runs

MEL = Mel(16000, 800, 200, 80)
MISSING = Utterance("a", "/no/such/file.wav", "one two", rate=16000)


@pytest.mark.parametrize(("name", "validations"), [("tts", 2), ("vocoder", 1)])
def test_the_recording_is_stored_once_beside_the_generated_speech(trained, name, validations):
    recipe, run = trained(name)
    assert len(runs.curve(run / "visualdl", "audio/0", "audio")) == validations
    (stored,) = runs.curve(run / "visualdl", "audio/0_recording", "audio")
    shown, rate = soundfile.read(io.BytesIO(stored.audio.encoded_audio_string))
    real, real_rate = soundfile.read(runs.read_jsonl(recipe.parent / "dev.jsonl")[0]["audio"])
    assert rate == real_rate
    np.testing.assert_allclose(shown, real.clip(-1, 1), atol=1e-4)


def test_the_axes_say_where_a_tone_is():
    samples = np.zeros(32000, np.float32)
    samples[16000:] = np.sin(2 * np.pi * 2000 * np.arange(16000) / 16000)  # 2 kHz from 1 s on
    shown = speech_preview(0, MISSING, samples, MEL(samples), MEL(samples), MEL)
    assert shown.keys() == {"audio/0", "predicted_and_real/0"}  # A lost recording is no error.
    pixels = shown["predicted_and_real/0"].pixels.astype(int)
    is_black, is_loud = pixels.sum(2) == 0, (pixels[..., 1] > 240) & (pixels[..., 2] < 210)
    rows, columns = np.nonzero(is_loud[len(pixels) // 2 :])
    # The marks are 0.5, 1, 2 and 4 kHz beside the lower panel, and 0, 0.5, 1 and 1.5 s below it.
    hertz_marks = np.flatnonzero(is_black[len(pixels) // 2 :, 80:84].all(1))[::-1]
    time_marks = np.flatnonzero(is_black[-21:-18].all(0))
    assert np.median(rows) == pytest.approx(hertz_marks[2], abs=2)
    assert columns.min() == pytest.approx(time_marks[2], abs=8)


def test_the_text_and_the_tokens_are_drawn():
    def draw(text, symbols):
        return alignment_picture(text, symbols, np.array([3, 0, 5]), MEL).pixels.tobytes()

    assert len({draw("да", "дəa"), draw("ты", "дəa"), draw("да", "дʃa")}) == 3


@settings(max_examples=15)
@given(st.text(st.characters(max_codepoint=0x17F), max_size=300), st.integers(0, 3000))
def test_any_title_and_length_can_be_drawn(title, frames):
    panels = {"a": np.full((frames, 4), np.nan), "b": np.zeros((7, 4))}
    assert plot(title, panels, [(0, title)], 0.0125, 40).pixels.shape[1:] == (720, 3)


def test_a_script_that_dejavu_lacks_gets_a_font_of_the_system(tmp_path, monkeypatch):
    builder, names = FontBuilder(1000), [".notdef", "only"]
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({0x10FFFD: "only"})  # No real font has this one.
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in names})
    builder.setupHorizontalMetrics(dict.fromkeys(names, (500, 0)))
    builder.setupHorizontalHeader()
    builder.save(tmp_path / "rare.ttf")
    (tmp_path / "damaged.ttf").write_bytes(b"not a font")
    monkeypatch.setattr("matplotlib.font_manager.X11FontDirectories", [str(tmp_path)])
    fonts._system_fonts.cache_clear()
    assert fonts.font_for("\U0010fffd", 15).path == str(tmp_path / "rare.ttf")
    assert fonts.font_for("да ʃə", 15).getname()[0] == "DejaVu Sans"
