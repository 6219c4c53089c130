"""How long a snapshot stalls training, and how long a restore takes, beside `paddle.save`.

python -m tools.benchmarks snapshots --corpus AN4_DIR [--only snapshots overlap]
"""

from paddlespeech_ckpt.process.environment import import_paddle

from .parts import command_line
from .parts.bench import print_measures


def main() -> None:
    import_paddle()
    from .parts.in_process import snapshots
    from .parts.overlap import overlap

    print_measures(command_line.parser_of(__name__), [snapshots, overlap])
