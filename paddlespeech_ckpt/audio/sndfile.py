"""Decodes with libsndfile, which is fast and seeks exactly, but believes a file's header."""

import io
import os

import numpy as np
import soundfile

from .decoder import Decoder, DecodingError

_BLOCK = 1 << 20  # frames that are skipped at a time


class SndfileDecoder(Decoder):
    frames: int

    def __init__(self, path: str | io.BytesIO) -> None:
        try:
            self._file = soundfile.SoundFile(os.fsencode(path) if isinstance(path, str) else path)
        except soundfile.LibsndfileError as error:
            raise DecodingError(error.error_string) from None
        except TypeError:  # soundfile wants to be told the format of a .raw file
            raise DecodingError("it has no header") from None
        self.rate = self._file.samplerate
        self.channels = self._file.channels
        self.frames = self._file.frames
        self.container = self._file.format
        self.codec = self._file.subtype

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
