"""Looks at what a loader plans, without any audio."""


class RowsAsBatches:
    """Stands for `Examples`. A batch is its rows and its epoch."""

    seconds = staticmethod(len)

    def __init__(self):
        self.loaded = []

    def training_batches(self, periods):
        for epoch, batches in periods:
            for rows in batches:
                self.loaded.append(rows)
                yield (rows.tolist(), epoch), []


def step_after(loader, completed):
    """One step, without the thread that would read further ahead."""
    return next(loader._load_steps(completed))
