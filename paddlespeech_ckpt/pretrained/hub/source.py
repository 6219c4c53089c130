"""Finds the files of a pretrained model in the layout of Hugging Face."""

import json
import logging
import os
import re
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...extras import import_extra
from .weights import TORCH_WEIGHTS, WEIGHTS, read_tensors, shards_in

CONFIG = "config.json"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_hub_name(name: str) -> bool:
    """Whether `name` reads as OWNER/MODEL, and not as a path inside an existing folder."""
    return bool(_HUB_NAME.fullmatch(name)) and not Path(name).parent.is_dir()


class Repository:
    """A folder, or a model on the hub, whose files are downloaded into the hub's cache on demand.

    Args:
        name: the path of a folder, or a name such as `openai/whisper-tiny`.
        revision: a branch, a tag or a commit on the hub. None stands for the main branch.
        relative_to: where a relative path starts.
    """

    extra = "pretrained"  # which installs all that this kind of model needs

    def __init__(self, name: str, revision: str | None = None, relative_to: Path = Path()) -> None:
        self.name = name
        self.revision = revision
        self._is_known_to_exist = False
        folder = relative_to / Path(name).expanduser()
        self.folder = folder if folder.is_dir() else None
        if not self.folder and not _HUB_NAME.fullmatch(name):
            raise InputError(
                f"{folder}: there is no such folder. Name a model's folder, a model on Hugging "
                "Face such as openai/whisper-tiny, or a voice such as en_US-ljspeech-medium."
            )

    def pin(self, file: str) -> Path:
        """`require` a file, and take all later ones from the same commit."""
        path = self.require(file)
        self._is_known_to_exist = True
        # The cache names a snapshot's folder by its commit.
        self.revision = None if self.folder else path.parents[file.count("/")].name
        return path

    def find(self, file: str) -> Path | None:
        """The local path of one of the model's files, or None if it has no such file."""
        if self.folder:
            return self.folder / file if (self.folder / file).is_file() else None
        return self._download(file)

    def require(self, file: str) -> Path:
        """The local path of a file that the model has to have."""
        if path := self.find(file):
            return path
        raise InputError(
            f"{self.name} has no {file}. Name a whole model, as save_pretrained() writes it."
        )

    def _download(self, file: str) -> Path | None:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        hub = import_extra("huggingface_hub", self.extra, f"downloading {self.name}")
        errors = import_extra("huggingface_hub.errors", self.extra, f"downloading {self.name}")
        for name in ("huggingface_hub", "httpx", "httpx2"):  # They log each request and retry.
            logging.getLogger(name).setLevel(logging.ERROR)
        try:
            return Path(hub.hf_hub_download(self.name, file, revision=self.revision))
        except errors.LocalEntryNotFoundError as error:
            # A mirror may answer with a bare 404, which the library takes for a lost connection.
            response = getattr(error.__cause__, "response", None)
            is_not_found = getattr(response, "status_code", None) == 404
            is_absent = is_not_found and (self._is_known_to_exist or file != CONFIG)
            if is_absent or self._is_known_to_lack(hub, file):
                return None
            problem = "Hugging Face cannot be reached, and the file is not in its cache"
        except errors.EntryNotFoundError:
            return None
        except errors.GatedRepoError:
            problem = "the model is gated. Accept its terms on Hugging Face, and set HF_TOKEN"
        except errors.RepositoryNotFoundError:
            problem = "there is no such folder, and Hugging Face has no public model of that name"
        except errors.RevisionNotFoundError:
            problem = f"it has no revision '{self.revision}'"
        except Exception as error:  # The library passes on the errors of its HTTP client.
            problem = f"the download broke off ({' '.join(str(error).split())[:200]})"
        raise InputError(
            f"cannot download {file} of {self.name}: {problem}. Check the name and the network and "
            "run again, or download the model elsewhere and name its folder."
        )

    def _is_known_to_lack(self, hub: Any, file: str) -> bool:
        """The cache remembers the files that the hub did not have, so offline use can go on."""
        cached = hub.try_to_load_from_cache(self.name, file, revision=self.revision)
        return cached is not None and not isinstance(cached, str)


class Source(Repository):
    """A whole model. `config` is the JSON file that describes it."""

    def __init__(
        self,
        name: str,
        revision: str | None = None,
        relative_to: Path = Path(),
        config: str = CONFIG,
    ) -> None:
        super().__init__(name, revision, relative_to)
        self.config_file = self.pin(config)
        self.config = read_json(self.config_file)
        self.model_type = str(self.config.get("model_type"))

    def read_weights(self) -> dict[str, Any]:
        """Every tensor by its name in the files, as a lazy array. Floats are given in fp32."""
        return read_tensors(self._weight_files())

    def _weight_files(self) -> list[Path]:
        for name in (WEIGHTS, TORCH_WEIGHTS):
            if single := self.find(name):
                return [single]
            if index := self.find(f"{name}.index.json"):
                return [self.require(shard) for shard in shards_in(index)]
        raise InputError(
            f"{self.name} has no {WEIGHTS} or {TORCH_WEIGHTS}. Name a whole model, as "
            "save_pretrained() writes it."
        )


def read_json(path: Path) -> dict[str, Any]:
    """Return the keys in one of a model's JSON files."""
    cure = "Delete it, and download it again."
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise InputError(f"{path.resolve()} is cut off, or is not a model's JSON. {cure}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path.resolve()} holds no keys, so it is not a model's JSON. {cure}")
    return content
