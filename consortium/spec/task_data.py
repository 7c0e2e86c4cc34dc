"""A task's data as files, each assigned to a split and read only if it is needed."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath

from consortium.spec.data_files import SUFFIXES
from consortium.spec.errors import Refusal
from consortium.spec.sheets import read_file
from consortium.spec.task import Part, Source, Split

SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}
_SHARD = re.compile(r"[-_]\d+-of-\d+|(?<=/)\d+(?=\.\w+$)")


@dataclass(frozen=True)
class DataFile:
    name: str
    read: Callable[[], bytes]


@dataclass(frozen=True)
class TaskData:
    """`label` is what messages call the data as a whole."""

    label: str
    source: Source
    files: Mapping[Part, tuple[DataFile, ...]]

    def pooled(self) -> "TaskData":
        """The same rows with their splits forgotten, so that freezing draws new ones."""
        everything = tuple(file for files in self.files.values() for file in files)
        return TaskData(self.label, self.source, {"all": everything})


def is_data(name: str) -> bool:
    path = PurePath(name)
    return path.suffix.lower() in SUFFIXES and not path.name.startswith((".", "~$"))


def split_of(name: str) -> Split | None:
    """The split that a name such as `Train.csv` or `piqa_dev-00000-of-00002.parquet` speaks of."""
    path = PurePath(name)
    words = re.findall(
        r"[a-z]+", (path.parent.name if path.stem.isdecimal() else path.stem).lower()
    )
    return next((SPLIT_WORDS[word] for word in reversed(words) if word in SPLIT_WORDS), None)


def by_split(label: str, files: Iterable[DataFile]) -> dict[Part, tuple[DataFile, ...]]:
    """Sort files by their names. A split has one file or the shards of one; we never pick."""
    files = sorted(files, key=lambda file: file.name)
    parts: dict[Part, tuple[DataFile, ...]] = {}
    for file in files:
        if split := split_of(file.name):
            parts[split] = (*parts.get(split, ()), file)
    for part, shards in parts.items():
        if len({_SHARD.sub("", shard.name) for shard in shards}) > 1:
            names = " and ".join(shard.name for shard in shards[:4])
            raise Refusal(f"{label} has more than one {part} file: {names}. Keep one.")
    if not parts and len(files) != 1:
        raise Refusal(
            f"{label} needs files named train, validation and test, or one file with every row. "
            f"Their names end in one of {', '.join(SUFFIXES)}."
        )
    return parts or {"all": tuple(files)}


def from_folder(path: Path) -> TaskData:
    """A folder of files named after their splits, or a single file."""
    source = Source(kind="folder")
    try:
        if path.is_file():
            paths = [path]
        else:
            paths = [entry for entry in path.iterdir() if entry.is_file() and is_data(entry.name)]
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}.") from error
    files = [DataFile(str(entry), partial(read_file, entry)) for entry in paths]
    return TaskData(str(path), source, by_split(str(path), files))


def from_upload(contents: Mapping[str, bytes]) -> TaskData:
    """Files by name. A single one is taken as undivided rows, whatever it is called."""
    label, source = "The upload", Source(kind="upload")
    files = tuple(DataFile(name, partial(contents.__getitem__, name)) for name in contents)
    if len(files) == 1:
        return TaskData(label, source, {"all": files})
    for file in files:
        if not split_of(file.name):
            raise Refusal(f"{file.name}: name each file after its split: train, validation, test.")
    return TaskData(label, source, by_split(label, files))
