"""Which column of a listing has which role."""

import functools

from ..column_names import NAMES, Role, tidy_name
from .rules import Rules

# Elsewhere these words mean other things, such as a web site and a class.
_FUNASR_NAMES: dict[Role, str] = {"audio": "source", "text": "target"}


def roles_among(names: tuple[str, ...], rules: Rules) -> dict[Role, str]:
    """For each role, return the name under which a row with these `names` holds it."""
    return _roles_among(names, tuple(rules.columns.items()))


@functools.lru_cache(maxsize=64)
def _roles_among(
    names: tuple[str, ...], chosen: tuple[tuple[Role, int | str | None], ...]
) -> dict[Role, str]:
    by_tidy_name = {tidy_name(name): name for name in reversed(names)}
    settled: dict[Role, str] = {}
    for role, column in chosen:
        if isinstance(column, int) and column <= len(names):
            settled[role] = names[column - 1]
        elif isinstance(column, str) and tidy_name(column) in by_tidy_name:
            settled[role] = by_tidy_name[tidy_name(column)]
    free = {tidy: name for tidy, name in by_tidy_name.items() if name not in settled.values()}
    is_funasr = {"key", "source", "target"} <= by_tidy_name.keys()
    roles: dict[Role, str] = {}
    for role, known in NAMES.items():
        if is_funasr and role in _FUNASR_NAMES:
            known += (_FUNASR_NAMES[role],)
        found = [free[name] for name in known if name in free]
        if found and role not in dict(chosen):
            roles[role] = found[0]
    return roles | settled
