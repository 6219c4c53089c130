"""The texts beside recordings, in the forms that programs and people write them."""

import pytest

from paddlespeech_ckpt import InputError
from paddlespeech_ckpt.segmenting.text_files import TextFinder, read_text

SRT = """\
1
00:00:04,000 --> 00:00:06,000
{\\an8}<font color="red">- Café &amp; tea?</font>
- <i>-5 degrees</i>

2
00:00:01,000 --> 00:00:05,000
♪ It began in ♪
1984

3
00:00:06,000 --> 00:00:07,000

4
00:00:07,000 --> 00:00:08,000
No.

5
00:00:08,000 --> 00:00:09,000
No.
"""
VTT = """\
WEBVTT

STYLE
::cue { color: red }

intro
00:01.000 --> 00:02.000 align:start
<v Bob>&gt;&gt; Room
42

NOTE not said

second
00:02.000 --> 00:03.000
<ruby>漢<rt>かん</rt></ruby>
"""
ROLLING = """\
WEBVTT
Kind: captions

00:00:00.000 --> 00:00:01.990 align:start position:0%
\x20
good<00:00:00.500><c> morning</c><00:00:01.000><c> all</c>

00:00:01.990 --> 00:00:02.000 align:start position:0%
good morning all
\x20

00:00:02.000 --> 00:00:04.000 align:start position:0%
good morning all
and<00:00:02.500><c> welcome</c>
"""


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.srt", SRT, ["It began in", "1984", "Café & tea?", "-5 degrees", "No.", "No."]),
        ("a.vtt", VTT, ["Room", "42", "漢"]),
        ("a.VTT", ROLLING, ["good morning all", "and welcome"]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_subtitles_give_what_is_said_in_the_order_of_time(tmp_path, name, content, lines, encoding):
    (tmp_path / name).write_bytes(content.replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / name, None).splitlines() == lines


def test_a_file_that_cannot_be_read_is_refused_with_the_cure(tmp_path):
    path = tmp_path / "a.srt"
    path.write_bytes("1\n00:00:01,000 --> 00:00:02,000\n你好\n".encode("gbk"))
    with pytest.raises(InputError, match=r"a\.srt:3: .* set data\.encoding"):
        read_text(path, None)
    assert read_text(path, "gbk") == "你好"
    path.write_text("Only words.")
    with pytest.raises(InputError, match="it has no line of times"):
        read_text(path, None)


def test_the_text_is_found_by_the_recordings_name(tmp_path):
    for name in ("a.srt", "a.TXT", "b.en.vtt", "c.en.srt", "c.pt-BR.srt", "d.2.srt"):
        (tmp_path / name).touch()

    def beside(name, language=None):
        found = TextFinder().beside(tmp_path / name, language)
        return found and found.name

    assert [beside(f"{name}.mp4") for name in "abd"] == ["a.TXT", "b.en.vtt", None]
    assert beside("c.wav", "pt") == "c.pt-BR.srt"
    with pytest.raises(InputError, match=r"several languages \(en, pt\)"):
        beside("c.wav")
