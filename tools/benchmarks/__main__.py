"""python -m tools.benchmarks NAME [ARGUMENT]...

Prints the table of one benchmark. Run it in the checkout's root, on an idle machine.
`NAME --help` says what the benchmark needs. The names are:
"""

import ast
import sys
from importlib import import_module
from pathlib import Path

from paddlespeech_ckpt.errors import InputError, RunError


def summaries() -> dict[str, str]:
    """Return the first line of each benchmark's docstring, by its name.

    The files are not imported, since some need libraries that are not installed.
    """
    found = {}
    for path in sorted(Path(__file__).parent.glob("[!_]*.py")):
        docstring = ast.get_docstring(ast.parse(path.read_text(encoding="utf-8"))) or ""
        found[path.stem] = docstring.partition("\n")[0]
    return found


def main() -> None:
    known = summaries()
    usage = "\n".join([__doc__, *(f"  {name:19}{summary}" for name, summary in known.items())])
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(usage)
        return
    name = sys.argv.pop(1)
    if name not in known:
        sys.exit(f"error: there is no benchmark named {name}.\n\n{usage}")
    try:
        import_module(f"{__package__}.{name}").main()
    except (InputError, RunError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
