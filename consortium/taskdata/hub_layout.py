"""Which files of a Hub data set make each split, by the rules of the `datasets` library.

The tests hold this to that library. It departs from it only where the library would mix the rows
of files that are plainly named after different splits.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from consortium.spec.errors import Refusal
from consortium.spec.task import SPLITS, HubSource, Part
from consortium.taskdata.readers.data_files import SUFFIXES, format_of
from consortium.taskdata.readers.workbooks import WORKBOOK
from consortium.taskdata.task_data import (
    SPLIT_WORDS,
    is_data,
    is_foreign,
    is_weakly_named,
    is_zipped_copy,
    split_of,
)

Splits = dict[str, list[str]]

_METADATA = ("config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_PUSHED = re.compile(r"data/([^/]+)-\d{5}-of-\d{5}[^/]*\.[^/]*")
_GAP = "[-._ 0-9]"
_IN_A_FOLDER = rf"(?:^|/|{_GAP})(?:%s)(?:{_GAP}[^/]*)?/"
_IN_THE_NAME = rf"(?:^|/|{_GAP})(?:%s){_GAP}[^/]*$"
# Between formats that are equally common, the later wins.
_PREFERRED = (".txt", ".tab", ".tsv", ".csv", ".json", ".parquet")


class Layout(NamedTuple):
    """A configuration's splits under its own names, and all the data files within its reach."""

    splits: Splits
    files: list[str]


def resolve(label: str, hub: HubSource, configs: Any, paths: Sequence[str]) -> Layout:
    paths = [path for path in paths if is_data(path) or is_foreign(path)]
    if not paths:
        raise Refusal(f"{label} holds no data files. Loading scripts are never run.")
    try:
        # Without a card, a configuration is a folder.
        config = _chosen(label, hub, configs) if configs else {"data_dir": hub.config}
        folder = f"{PurePosixPath((config.get('data_dir') or '').strip('/'))}/".removeprefix("./")
        inside = [path.removeprefix(folder) for path in paths if path.startswith(folder)]
        if entries := config.get("data_files"):
            splits = _declared(entries, inside)
            inside = [path for matched in splits.values() for path in matched]
        else:
            inside = _matching("**", inside)
            splits = _inferred(inside)
    except (TypeError, KeyError, AttributeError, ValueError, re.error) as error:
        raise Refusal(f"{label} has a card whose `configs` cannot be read.") from error
    if not inside:
        raise Refusal(
            f"{label} holds no data files for the configuration {hub.config or 'default'}."
        )
    whole = {name: [folder + path for path in _one_format(found)] for name, found in splits.items()}
    return Layout(whole, [folder + path for path in inside])


def _chosen(label: str, hub: HubSource, configs: list[dict[str, Any]]) -> dict[str, Any]:
    if hub.config:
        matching = [config for config in configs if str(config["config_name"]) == hub.config]
    else:
        defaults = [c for c in configs if c.get("default") or c["config_name"] == "default"]
        matching = defaults or configs
    if len(matching) != 1:
        names = ", ".join(str(config["config_name"]) for config in configs)
        raise Refusal(f"{label} has these configurations: {names}. Name one as `hub.config`.")
    return matching[0]


def _declared(entries: Any, paths: list[str]) -> Splits:
    def under(patterns: Any) -> list[str]:
        return sorted({path for each in _listed(patterns) for path in _matching(each, paths)})

    if isinstance(_listed(entries)[0], str):
        return {"train": under(entries)}
    return {str(entry["split"]): under(entry["path"]) for entry in _listed(entries)}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _matching(pattern: str, paths: Iterable[str]) -> list[str]:
    """Hidden files and folders, and files of metadata, match only if they are asked for."""
    from fsspec.utils import glob_translate  # type: ignore[import-untyped]

    def hidden(path: PurePosixPath) -> int:
        folders = sum(part.startswith("__") for part in path.parent.parts)
        return folders + sum(part.startswith(".") for part in path.parts) + (path.name in _METADATA)

    asked = PurePosixPath(pattern)
    matches = re.compile(glob_translate(str(asked))).match
    return [p for p in paths if matches(p) and hidden(PurePosixPath(p)) == hidden(asked)]


def _inferred(paths: list[str]) -> Splits:
    pushed: Splits = {}
    for path in paths:
        if found := _PUSHED.fullmatch(path):
            pushed.setdefault(found[1], []).append(path)
    splits = pushed or _by_words(_IN_A_FOLDER, paths) or _by_words(_IN_THE_NAME, paths)
    named = {split: [path for path in paths if split_of(path) == split] for split in SPLITS}
    plain: Splits = {split: found for split, found in named.items() if found}
    if len(plain) > max(len(splits), 1) or (len(plain) > 1 and _shared(splits.values())):
        return plain
    return splits or {"train": paths}


def _by_words(pattern: str, paths: list[str]) -> Splits:
    splits: Splits = {}
    for split in SPLITS:
        words = "|".join(word for word, meant in SPLIT_WORDS.items() if meant == split)
        if found := [path for path in paths if re.search(pattern % words, path)]:
            splits[split] = found
    return splits


def _shared(splits: Iterable[list[str]]) -> str | None:
    counts = Counter(path for paths in splits for path in paths)
    return next((path for path, count in counts.items() if count > 1), None)


def _one_format(paths: list[str]) -> list[str]:
    """Many data sets hold the same rows in two formats. The commonest that we can read is used."""

    def reader(path: str) -> str:
        return ".json" if "json" in format_of(path) else format_of(path)

    counts = Counter(reader(path) for path in paths if is_data(path))
    del counts[WORKBOOK]  # Only where there is nothing else.
    if not counts:
        return paths
    best = max(counts, key=lambda suffix: (counts[suffix], _PREFERRED.index(suffix)))
    every = set(paths)
    return [path for path in paths if reader(path) == best and not is_zipped_copy(path, every)]


def ours(label: str, hub: HubSource, theirs: Splits) -> dict[Part, list[str]]:
    """The files that serve each of our parts."""
    wanted = hub.splits or _by_their_names(label, theirs)
    files = {part: _called(label, name, theirs) for part, name in wanted.items()}
    if shared := _shared(files.values()):
        raise Refusal(
            f"{label} has {shared} in two splits, so rows would be tested after training."
        )
    for paths in files.values():
        if is_foreign(paths[0]):
            raise Refusal(f"{label} has {paths[0]}, but we read only {', '.join(SUFFIXES)}.")
    return files


def _by_their_names(label: str, theirs: Splits) -> dict[Part, str]:
    if len(theirs) == 1:
        return {"all": next(iter(theirs))}
    wanted: dict[Part, str] = {}
    for split in SPLITS:
        names = [name for name in theirs if split_of(name) == split]
        names = [name for name in names if not is_weakly_named(name)] or names
        if len(names) > 1:
            raise Refusal(f"{label} has more than one {split} split. Choose in `hub.splits`.")
        if names:
            wanted[split] = names[0]
    if not wanted:
        raise Refusal(f"{label} has these splits: {', '.join(theirs)}. Choose in `hub.splits`.")
    return wanted


def _called(label: str, name: str, theirs: Splits) -> list[str]:
    """A split also answers to our word for it: `dev` to validation, and a lone one to all."""
    alike = [own for own in theirs if name in ("all", split_of(own))]
    if paths := theirs.get(alike[0] if name not in theirs and len(alike) == 1 else name):
        return paths
    raise Refusal(f"{label} has no split {name!r}. It has: {', '.join(theirs)}.")
