"""Decodes with libsndfile, which is fast and seeks exactly, but believes a file's header."""

import io
import os

import numpy as np
import soundfile

from .decoder import Decoder, DecodingError

_BLOCK = 1 << 20  # frames that are skipped at a time


class SndfileDecoder(Decoder):
    frames: int

    def __init__(self, path: str | io.BytesIO, must_seek: bool = False) -> None:
        """Open `path`. With `must_seek`, refuse the codecs in which libsndfile cannot seek."""
        try:
            self._file = soundfile.SoundFile(os.fsencode(path) if isinstance(path, str) else path)
        except soundfile.LibsndfileError as error:
            raise DecodingError(error.error_string) from None
        except TypeError:  # soundfile wants to be told the format of a .raw file
            raise DecodingError("it has no header") from None
        file = self._file
        self.rate, self.channels, self.frames = file.samplerate, file.channels, file.frames
        self.container, self.codec = file.format, file.subtype
        if must_seek and not file.seekable():
            file.close()
            raise DecodingError(f"data.reading 1 does not support {self.codec}")

    def start_at(self, frame: int) -> None:
        if not self._file.seekable():
            for position in range(0, frame, _BLOCK):
                self.read(min(_BLOCK, frame - position))
            return
        try:
            self._file.seek(frame)
        except soundfile.LibsndfileError as error:
            raise DecodingError(error.error_string) from None

    def read(self, count: int) -> np.ndarray:
        try:
            return self._to_mono(self._file.read(count, "float32", always_2d=True))
        except soundfile.LibsndfileError as error:
            raise DecodingError(error.error_string) from None

    def close(self) -> None:
        self._file.close()
