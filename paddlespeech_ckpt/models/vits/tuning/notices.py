"""What a run says about the first stage of tuning, which leaves the voice as it is."""

from ....config.section import Interval
from ....terminal import log
from ....training.extension import Extension
from ....training.trainer import Trainer


class FirstStageNotices(Extension):
    """Announces a first stage of so many `steps`, and warns if `stop` ends the run inside it."""

    may_be_slow = False

    def __init__(self, steps: int, stop: Interval) -> None:
        self._steps = steps
        self._stop = stop

    def initialize(self, trainer: Trainer) -> None:
        if trainer.updater.state.iteration < self._steps:
            log.info("The first %d steps only prepare; the output changes after them.", self._steps)

    def finalize(self, trainer: Trainer) -> None:
        step = trainer.updater.state.iteration
        # A run that has failed, or was stopped by a signal, has not reached its end.
        if step <= self._steps and not trainer.error and trainer.stop_trigger(trainer):
            log.warning(
                "train.stop (%s) ended the run at step %d, and the first %d steps only prepare for "
                "the training, so the model has learned nothing yet. Raise train.stop, and run the "
                "same command to go on.",
                self._stop,
                step,
                self._steps,
            )
