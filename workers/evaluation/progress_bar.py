"""A job's progress, drawn on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from consortium.spec.report import Progress


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    layout = "{desc:<12} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
    pause = 0.1 if sys.stderr.isatty() else 15  # in a log file, every redrawing stays
    with tqdm(total=1.0, bar_format=layout, smoothing=0, miniters=0, mininterval=pause) as bar:

        def notify(progress: Progress) -> None:
            bar.set_description_str(progress.phase, refresh=False)
            bar.update(progress.fraction - bar.n)

        yield notify
