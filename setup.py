"""Puts the top-level configs/ and recipes/ inside the built package. The rest is pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


class BuildWithRecipes(build_py):
    def run(self) -> None:
        super().run()
        builtin = Path(self.build_lib, "paddlespeech_ckpt", "builtin")
        shutil.rmtree(builtin, ignore_errors=True)
        for folder in ("configs", "recipes"):
            shutil.copytree(folder, builtin / folder, ignore=shutil.ignore_patterns("__pycache__"))


setup(
    packages=find_packages(include=["paddlespeech_ckpt*"]),
    package_data={
        "paddlespeech_ckpt": ["py.typed"],
        "paddlespeech_ckpt.audio.silero": ["*.safetensors", "LICENSE"],
    },
    cmdclass={"build_py": BuildWithRecipes},
)
