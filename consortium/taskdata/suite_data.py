"""A suite's data as a folder that holds a folder for each task."""

from collections.abc import Callable
from pathlib import Path

from consortium.spec.errors import Refusal
from consortium.taskdata import task_data


def from_suite_folder(
    folder: Path, name: str, sample: bool, say: Callable[[str], object]
) -> task_data.TaskData:
    """In a `sample` of a suite, a task with nothing to train on has its splits drawn anew."""
    if not (folder / name).is_dir():
        raise Refusal(f"{folder} needs a folder for each task, and has none named {name}.")
    data = task_data.from_folder(folder / name)
    if sample and not data.files.keys() & {"train", "all"}:
        say(f"{name} has no train file, so all three splits are drawn from what there is.")
        return data.pooled()
    return data
