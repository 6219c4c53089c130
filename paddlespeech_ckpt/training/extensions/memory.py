"""Reports peak memory."""

from typing import TYPE_CHECKING

from ...devices import device
from ...distributed import ranks
from ..extension import PRIORITY_WRITER, Extension
from ..reporter import report

if TYPE_CHECKING:
    from ..trainer import Trainer


class MemoryReport(Extension):
    """Reports the peak memory of the device, or on a CPU the peak RSS, in MB and over all ranks."""

    priority = PRIORITY_WRITER - 1  # after validation, which may set the peak
    may_be_slow = False

    def __call__(self, trainer: "Trainer") -> None:
        peaks = device.current().peak_memory()
        for name, value in zip(peaks, ranks.highest(list(peaks.values())), strict=True):
            report(f"memory/{name}", value)
