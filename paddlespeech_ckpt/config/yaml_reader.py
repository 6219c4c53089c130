"""Safe YAML that remembers the line of every key."""

import re
import unicodedata
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError
from ..files import read_lines

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 100_000  # counted with aliases expanded

Key = tuple[str, ...]

_MERGE = "tag:yaml.org,2002:merge"
_SCALARS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_TEXTS = {f"tag:yaml.org,2002:{name}" for name in ("str", "timestamp", "value")}
_COLLECTIONS = {"tag:yaml.org,2002:map", "tag:yaml.org,2002:seq"}

# Text from a web page or a Chinese keyboard has characters that only look like YAML's syntax.
_SPACES = "\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000"
_INVISIBLE = "\u00ad\u200b-\u200f\u2060\ufeff"
_BLANK = f"[{_SPACES}\u200b\u2060\ufeff]"
_COLON = "\uff1a"
_COMMA = "\uff0c"
# Each pattern's group is such a character. Inside a sentence or a path, the same ones are text.
_LOOKALIKE_IN_KEY = re.compile(rf"\A[\w.-]*:?([{_SPACES}{_INVISIBLE}{_COLON}{_COMMA}])", re.ASCII)
_LOOKALIKES_IN_VALUE = [
    re.compile(rf"\A(?:[a-z_]+:)?({_BLANK})"),
    re.compile(rf"({_BLANK})(?:#|\Z)"),
    re.compile(rf"\A[ -~]*([{_INVISIBLE}{_COLON}])[ -~]*\Z"),
]


class _Loader(yaml.SafeLoader):
    """Builds plain values from nodes, within the limits above."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.lines: dict[Key, int] = {}
        self._values = 0

    def fetch_more_tokens(self) -> None:
        # The scanner's time grows with the square of the depth, so it is stopped here.
        if self.flow_level + len(self.indents) > MAX_DEPTH:
            raise _problem(self.get_mark(), f"nested more than {MAX_DEPTH} levels deep")
        super().fetch_more_tokens()

    def build(self, node: yaml.Node, key: Key = (), depth: int = 0) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise _problem(node.start_mark, f"more than {MAX_VALUES:,} values, aliases expanded")
        if depth > MAX_DEPTH:
            raise _problem(node.start_mark, f"nested more than {MAX_DEPTH} levels deep")
        is_scalar = isinstance(node, yaml.ScalarNode)
        if node.tag not in (_SCALARS | _TEXTS if is_scalar else _COLLECTIONS):
            raise _problem(node.start_mark, f"the tag {node.tag} is not allowed. Remove it")
        if isinstance(node, yaml.MappingNode):
            return self._build_mapping(node, key, depth)
        if isinstance(node, yaml.SequenceNode):
            return [
                self.build(item, (*key, str(n)), depth + 1) for n, item in enumerate(node.value)
            ]
        try:
            return node.value if node.tag in _TEXTS else self.construct_object(node)
        except (ValueError, LookupError, OverflowError):
            raise _problem(node.start_mark, f"cannot read {node.value[:40]!r}") from None

    def _build_mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value in node.value:
            if name_node.tag == _MERGE:
                for part in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(part, yaml.MappingNode):
                        raise _problem(part.start_mark, "'<<' takes a mapping")
                    merged = self.build(part, key, depth + 1) | merged
                continue
            if not isinstance(name_node, yaml.ScalarNode):
                raise _problem(name_node.start_mark, "a key must be a plain word")
            name = name_node.value
            if name in own:
                first = self.lines[(*key, name)]
                raise _problem(
                    name_node.start_mark,
                    f"the key '{name}' is repeated from line {first}. Keep one",
                )
            self.lines[(*key, name)] = name_node.start_mark.line + 1
            own[name] = self.build(value, (*key, name), depth + 1)
        return merged | own


class _FileLoader(_Loader):
    """Also names a character that would silently become part of a key or a value."""

    def scan_plain(self) -> yaml.ScalarToken:
        token = super().scan_plain()
        start = token.start_mark
        written = self.buffer[start.index : token.end_mark.index]
        if written.isascii():
            return token
        is_first_in_line = not self.buffer[start.index - start.column : start.index].strip()
        patterns = _LOOKALIKES_IN_VALUE
        if is_first_in_line or self.flow_level:
            patterns = [_LOOKALIKE_IN_KEY, *patterns]
        for pattern in patterns:
            if match := pattern.search(written):
                start.line += written.count("\n", 0, match.start(1))
                raise _problem(start, _describe_lookalike(match[1]))
        return token


def _describe_lookalike(character: str) -> str:
    plain = unicodedata.normalize("NFKC", character)
    cure = f"Replace each one with a plain '{plain}'" if plain.isascii() else "Remove each one"
    name = unicodedata.name(character).lower()
    return (
        f"YAML takes the {name} (U+{ord(character):04X}) in this line for a letter. {cure}, or "
        "put quotes around a value that needs it"
    )


# YAML 1.1 requires a decimal point and a signed exponent, so it would read 1e-3 as a string.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+.0123456789"),
)


def _problem(mark: Any, text: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)


def parse_yaml(text: str, source: str) -> tuple[Any, dict[Key, int]]:
    """Return the value in `text` and the line of each key. Errors name `source`."""
    return _parse(_Loader, text, source)


def _parse(loader_class: type[_Loader], text: str, source: str) -> tuple[Any, dict[Key, int]]:
    try:
        loader = loader_class(text)
        node = loader.get_single_node()
        return (loader.build(node) if node else None), loader.lines
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
        if "'\\t'" in problem:
            problem = "YAML does not allow tabs here. Replace them with spaces"
        elif "escape" in problem:
            problem += ". Put a path with backslashes in single quotes"
        raise InputError(f"{source}:{line}: {problem}.") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"{source}: this is not YAML: {str(error).splitlines()[0]}.") from None


def read_yaml(path: Path) -> tuple[Any, dict[Key, int]]:
    """Return the value in a YAML file and the line of each key."""
    lines = []
    size = 0
    for line in read_lines(path):
        lines.append(line)
        size += len(line)
        if size > MAX_CHARACTERS:
            raise InputError(f"{path}: over {MAX_CHARACTERS:,} characters. Is this a recipe?")
    return _parse(_FileLoader, "".join(lines), str(path))
