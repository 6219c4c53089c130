"""Finds the class that a recipe's `task:` names, and imports no code that is not trusted."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

from .. import user_code
from ..config.document import Document
from ..errors import InputError, suggest
from ..process.environment import import_paddle
from ..schema import Recipe
from ..tasks.base import Task
from . import trust

TASKS = {
    "asr": "paddlespeech_ckpt.tasks.asr:AsrTask",
    "tts": "paddlespeech_ckpt.tasks.tts:TtsTask",
    "vocoder": "paddlespeech_ckpt.tasks.vocoder:VocoderTask",
}
TASK_FOLDER = "task_folder.txt"  # where training found a custom task's module
# A folder that has all the files of one row is a model's, and its code may be anybody's.
_SIGNS_OF_A_MODEL = (
    ("config.yaml", "weights.safetensors"),  # a bundle or a checkpoint
    ("config.yaml", "model/weights.safetensors"),  # a finished run
    ("config.yaml", "checkpoints/step_*/weights.safetensors"),  # a run
    ("export.json", "assets/config.yaml"),  # an ONNX export
    ("config.yaml", "../export.json"),  # its assets
)


def find_task(
    document: Document, stored_folder: bytes | None = None, model: Path | None = None
) -> type[Task]:
    """Return the class of the document's task.

    Args:
        document: the user's recipe, or a stored one.
        stored_folder: the content of a stored model's `TASK_FOLDER`.
        model: the folder that holds the stored recipe.

    Raises:
        InputError: The class cannot be found, or a stored model names code that is not trusted.
    """
    name = str(document.values.get("task") or "asr")
    module_name, _, class_name = TASKS.get(name, name).partition(":")
    if not class_name or not all(part.isidentifier() for part in module_name.split(".")):
        choices = [*TASKS, "my_package.module:MyTask"]
        raise document.error("task", f"unknown task '{name}'. {suggest(name, choices)}")
    if name not in TASKS:
        user_code.register(module_name)
    if name in TASKS or module_name in sys.modules:  # Neither runs any new code of others.
        import_module(module_name)
    elif document.is_builtin("task"):
        request = trust.Request(name, os.fsdecode(stored_folder or b""))
        _import_for_model(document, request, model)
    else:
        _import_for_recipe(document, name)
    task_class = getattr(sys.modules[module_name], class_name, None)
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise document.error(
            "task", f"{module_name} has no class {class_name} derived from paddlespeech_ckpt.Task."
        )
    return task_class


def task_folder_file(recipe: Recipe) -> dict[str, bytes]:
    """Record a custom task in training as trusted, and return the file that finds it again."""
    code = _imported_code(recipe.task) if recipe.has_own_task else None
    if not code:
        return {}
    if not _is_a_models_folder(code.folder):
        trust.remember(trust.Request(recipe.task, code.folder), code, may_change=True)
    return {TASK_FOLDER: os.fsencode(code.folder)}


def _import_for_recipe(document: Document, task: str) -> None:
    """The user names the task. It is looked for on `sys.path`, beside the recipe, and here."""
    folders = [os.path.abspath(document.origin("task").folder), os.getcwd()]
    # The recipe may be a foreign model's config.yaml, or such a model may be the current folder.
    foreign = [folder for folder in folders if not _is_trusted_folder(folder, task)]
    package = _module_of(task).partition(".")[0]  # An import runs this first.
    for module in (package, _module_of(task)):
        file = _file_of(module, [*sys.path, *folders])
        if file and _folder_of(module, file) in foreign:
            raise _refusal(document, f"{task} would run {file}, which came with a model")
    _import(document, task, [folder for folder in folders if folder not in foreign])


def _is_trusted_folder(folder: str, task: str) -> bool:
    if trust.is_granted() or not _is_a_models_folder(folder):
        return True
    return trust.recall(trust.Request(task, folder)) is not None  # The user's `--out` was here.


def _import_for_model(document: Document, request: trust.Request, model: Path | None) -> None:
    """A stored model names the task. That takes a record of trust, or the user's flag."""
    task = request.task
    code = trust.recall(request)
    if code and _file_of(task, [code.folder, *sys.path]) == code.file:
        if _file_of(task, sys.path) != code.file:
            sys.path.insert(0, code.folder)  # before a module of the same name in the model
        _import(document, task, [])
        return
    if not trust.is_granted():
        raise _refusal(document, f"this model would run the Python code of {task}")
    folders = [os.getcwd(), request.folder, *_folders_of(model)]
    _import(document, task, [folder for folder in folders if folder])
    code = _imported_code(task)
    if code and not _is_a_models_folder(code.folder):
        trust.remember(request, code, may_change=False)


def _refusal(document: Document, cause: str) -> InputError:
    return document.error(
        "task",
        f"{cause}, and you have not trusted that code. If it is your own, or you trust its "
        "author, pass --trust-code (in Python, trust_code=True).",
    )


def _import(document: Document, task: str, more_folders: Sequence[str]) -> None:
    module_name = _module_of(task)
    import_paddle()  # The user's module would import it without tuning it for this CPU.
    sys.path += [folder for folder in dict.fromkeys(more_folders) if folder not in sys.path]
    try:
        import_module(module_name)
    except ModuleNotFoundError as error:
        raise document.error(
            "task",
            f"cannot import {module_name}: {error}. Install it, or put it in the current folder "
            "or on PYTHONPATH.",
        ) from error


def _module_of(task: str) -> str:
    return task.partition(":")[0]


def _file_of(task: str, folders: Sequence[str]) -> str | None:
    """The file that an import would find in `folders`. Unlike `find_spec`, this runs no package."""
    file = None
    for part in _module_of(task).split("."):
        spec = PathFinder.find_spec(part, folders)
        if not spec:
            return None
        file = spec.origin
        folders = list(spec.submodule_search_locations or ())
    return file and os.path.abspath(file)


def _folder_of(task: str, file: str) -> str:
    """The entry of `sys.path` under which `file` is the task's module."""
    is_package = Path(file).stem == "__init__"
    return str(Path(file).parents[_module_of(task).count(".") + is_package])


def _imported_code(task: str) -> trust.Code | None:
    file = getattr(sys.modules.get(_module_of(task)), "__file__", None)
    if not file:
        return None
    file = os.path.abspath(file)
    return trust.Code(_folder_of(task, file), file)


def _folders_of(model: Path | None) -> list[str]:
    """Where a model may bring its code: in its folder, in a run's bundle, or above the assets."""
    if not model:
        return []
    folders = map(os.path.abspath, (model, model / "model", model / ".."))
    return [folder for folder in folders if _is_a_models_folder(folder)]


def _is_a_models_folder(folder: str) -> bool:
    return any(all(any(Path(folder).glob(name)) for name in row) for row in _SIGNS_OF_A_MODEL)
