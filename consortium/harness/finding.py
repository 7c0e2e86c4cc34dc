"""Finding a task of the installed harness, and giving it its data."""

import json
import logging
import re
from collections.abc import Iterator
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from consortium.spec.errors import Refusal
from consortium.taskdata import task_data
from consortium.taskdata.readers.data_files import open_rows
from consortium.taskdata.readers.json_rows import Number
from consortium.taskdata.readers.sheets import FileError, as_file_error, open_file

Config = dict[str, Any]

_NAMED = re.compile(rb"""(?m)^["']?(?:task|group)["']?: *["']?([\w.+-]+)["']? *(?:#.*)?\r?$""")


def load_config(name_or_file: str) -> Config:
    """With its includes merged and its functions imported, which runs the code beside it."""
    if not (harness := find_spec("lm_eval")):
        raise Refusal("This needs lm-evaluation-harness: pip install 'lm-consortium[harness]'.")
    from lm_eval.tasks._yaml_loader import load_yaml

    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    path = Path(name_or_file)
    if not (path.is_file() or path.suffix in (".yaml", ".yml")):
        path = _shipped(Path(str(harness.origin)).with_name("tasks"), name_or_file)
    # Its YAML may import anything.
    with as_file_error(str(path), "the harness cannot load it ({error}).", Exception):
        config = load_yaml(path)
    if "group" in config and not isinstance(config.get("task"), str):
        raise Refusal(f"{name_or_file} is a group. Import its tasks one at a time.")
    if "class" in config:
        raise Refusal(f"{name_or_file} is a Python class, with grading of its own that we lack.")
    if not isinstance(config.get("task"), str):
        raise FileError(str(path), "it names no `task`, so it is not one of the harness's.")
    return config


def _shipped(folder: Path, name: str) -> Path:
    """The harness's own index parses over ten thousand files, where a search takes a second."""
    known: dict[str, Path] = {}
    for path in sorted(folder.rglob("*.yaml")):
        for found in _NAMED.findall(path.read_bytes()):
            known.setdefault(found.decode(), path)
    if name not in known:
        close = " or ".join(get_close_matches(name, known))
        raise Refusal(f"The harness has no task {name!r}." + (close and f" Did you mean {close}?"))
    return known[name]


def local_splits(folder: Path, splits: set[str], notes: list[str]) -> Any:
    """A file is named after the harness's split, or by the word that we know that split by."""
    import datasets

    data = task_data.from_folder(folder)
    every = [file for files in data.files.values() for file in files] + list(data.strays)
    loaded, used = {}, set[str]()
    for split in sorted(splits):
        files = [file for file in every if Path(file.name).name.partition(".")[0] == split]
        word = task_data.SPLIT_WORDS.get(split)
        if not (files := files or list(data.files.get(word, ()) if word else ())):
            raise Refusal(f"{folder} has no file for the split {split}, such as {split}.jsonl.")
        names = dict.fromkeys(file.name for file in files)
        rows = [row for name in names for row in _rows(Path(name))]
        cause = "its rows are not all alike ({error})."
        with as_file_error(files[0].name, cause, TypeError, ValueError):
            loaded[split] = datasets.Dataset.from_list(rows)
        used |= names.keys()
    notes += task_data.unread({file.name for file in every} - used, {})
    return datasets.DatasetDict(loaded)


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    with open_file(path) as file, open_rows(file, str(path), ()) as rows:
        yield from (_typed(dict(row.values)) for row in rows)


def _typed(value: Any) -> Any:
    """To the harness, the label 1 is the second choice and the label "1" is a choice's text."""
    if isinstance(value, dict):
        return {name: _typed(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    return json.loads(value) if isinstance(value, Number) else value


def zero_shot_task(config: Config, splits: Any | None) -> Any:
    import datasets
    from lm_eval.api.task import ConfigurableTask

    datasets.disable_progress_bars()
    changes: Config = {"num_fewshot": 0, "fewshot_split": None, "fewshot_config": None}
    if splits is not None:
        changes["custom_dataset"] = lambda **_: splits
    try:
        return ConfigurableTask(config=config | changes)
    except Exception as error:
        advice = (
            "Give its rows with --data."
            if splits is None
            else "The files need the Hub's own columns, and JSON Lines or Parquet keep their types."
        )
        cause = f"{type(error).__name__}: {error}"
        raise Refusal(f"The harness cannot set {config['task']} up ({cause}). {advice}") from error
