"""A task's data as files, each assigned to a split and read only if it is needed."""

import io
import re
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from consortium.spec.errors import Refusal
from consortium.spec.task import Part, Source, Split
from consortium.taskdata.readers.data_files import GZIP, SUFFIXES, format_of
from consortium.taskdata.readers.sheets import open_file
from consortium.taskdata.readers.workbooks import WORKBOOK

SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
    "eval": "test",
    "evaluation": "test",
}
# They also stand in the names of whole data sets, such as `human_eval_train.csv`.
WEAK_WORDS = ("eval", "evaluation")
# Tables and archives that we cannot read. One that holds a split is refused, not passed over.
FOREIGN_SUFFIXES = (
    ".7z",
    ".arrow",
    ".bz2",
    ".lz4",
    ".numbers",
    ".ods",
    ".tar",
    ".xls",
    ".xlsm",
    ".xz",
    ".zip",
    ".zst",
)
_SHARD = re.compile(r"[-_]\d+-of-\d+(?:-[0-9a-f]+)?|(?<=/)\d+(?=\.\w+(?:\.gz)?$)")


@dataclass(frozen=True)
class DataFile:
    """A file that is opened only when it is read. Its `size` is in bytes."""

    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    size: int | None = None


@dataclass(frozen=True)
class TaskData:
    """`label` is what messages call the data as a whole. The `notes` say what is not read.

    `strays` are data files whose names give no split.
    """

    label: str
    source: Source
    files: Mapping[Part, tuple[DataFile, ...]]
    notes: tuple[str, ...] = ()
    strays: tuple[DataFile, ...] = ()

    def lone_part(self) -> Part | None:
        """What a member's only file is named as. Whatever that is, it can be divided."""
        parts = [part for part, files in self.files.items() for _ in files]
        return parts[0] if len(parts) == 1 and self.source.kind != "hub" else None

    def pooled(self) -> "TaskData":
        """The same rows with their splits forgotten, so that freezing draws new ones."""
        everything = tuple(file for files in self.files.values() for file in files)
        return replace(self, files={"all": everything})


def unread(names: Iterable[str], files: Mapping[Part, tuple[DataFile, ...]]) -> tuple[str, ...]:
    """A note that names the data files which serve no split, if there are any."""
    rest = sorted(set(names) - {file.name for part in files.values() for file in part})
    more = f" and {len(rest) - 10:,} more" if len(rest) > 10 else ""
    return (f"Not read, as they serve no split: {', '.join(rest[:10])}{more}.",) if rest else ()


def is_data(name: str) -> bool:
    return format_of(name) in SUFFIXES and not _is_hidden(name)


def is_foreign(name: str) -> bool:
    return format_of(name) in FOREIGN_SUFFIXES and not _is_hidden(name)


def is_zipped_copy(name: str, names: Container[str]) -> bool:
    return name.endswith(GZIP) and name.removesuffix(GZIP) in names


def _is_hidden(name: str) -> bool:
    return PurePath(name).name.startswith((".", "~$"))


def split_of(name: str) -> Split | None:
    """The split that a name such as `Train.csv` or `piqa_dev-00000-of-00002.parquet` speaks of."""
    word = _split_word(name)
    return SPLIT_WORDS[word] if word else None


def is_weakly_named(name: str) -> bool:
    return _split_word(name) in WEAK_WORDS


def _split_word(name: str) -> str | None:
    path = PurePath(name.lower().removesuffix(GZIP))
    words = re.findall(r"[a-z]+", path.parent.name if path.stem.isdecimal() else path.stem)
    known = [word for word in reversed(words) if word in SPLIT_WORDS]
    return min(known, key=lambda word: word in WEAK_WORDS, default=None)


def by_split(label: str, files: Iterable[DataFile]) -> dict[Part, tuple[DataFile, ...]]:
    """Sort files by their names. A split has one file or the shards of one; we never pick."""
    files = sorted(files, key=lambda file: file.name)
    names = {file.name for file in files}
    files = [file for file in files if not is_zipped_copy(file.name, names)]
    # A workbook is often kept beside the file that was saved from it.
    saved = {split_of(file.name) for file in files if format_of(file.name) != WORKBOOK}
    files = [f for f in files if format_of(f.name) != WORKBOOK or split_of(f.name) not in saved]
    tested = any(split_of(name) == "test" and not is_weakly_named(name) for name in names)
    if len(files) == 1 and is_weakly_named(files[0].name):
        return {"all": tuple(files)}
    parts: dict[Part, tuple[DataFile, ...]] = {}
    for file in files:
        if (split := split_of(file.name)) and not (tested and is_weakly_named(file.name)):
            parts[split] = (*parts.get(split, ()), file)
    for part, shards in parts.items():
        if len({_SHARD.sub("", shard.name) for shard in shards}) > 1:
            listed = " and ".join(shard.name for shard in shards[:4])
            raise Refusal(f"{label} has more than one {part} file: {listed}. Keep one.")
    if not parts and len(files) != 1:
        raise Refusal(
            f"{label} needs files named train, validation and test, or one file with every row. "
            f"Their names end in one of {', '.join(SUFFIXES)}."
        )
    return parts or {"all": tuple(files)}


def from_folder(path: Path) -> TaskData:
    """A folder of files named after their splits, or a single file."""
    try:
        entries = [path] if path.is_file() else sorted(path.iterdir())
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}.") from error
    entries = [each for each in entries if each == path or not _is_beside_the_data(each)]
    files = [
        DataFile(str(entry), partial(open_file, entry))
        for entry in entries
        if entry == path or (is_data(entry.name) and not entry.is_dir())
    ]
    found = {split_of(file.name) for file in files}
    for entry in filter(_may_hold_a_split, entries):
        if split_of(entry.name) in found:
            continue
        if entry.is_dir():
            raise Refusal(f"{entry} is a folder. Move its files up, or take it away.")
        raise Refusal(f"{entry} cannot be read. Save it as one of {', '.join(SUFFIXES)}.")
    parts = by_split(str(path), files)
    strays = tuple(file for file in files if not split_of(file.name))
    notes = unread(map(str, entries), parts)
    return TaskData(str(path), Source(kind="folder"), parts, notes, strays)


def _may_hold_a_split(entry: Path) -> bool:
    """As `quiz_test.ods`, `test.xml` and `test/` may, and `test_results/` or `eval.log` do not."""
    if is_foreign(entry.name):
        return bool(split_of(entry.name))
    word = entry.name.lower().partition(".")[0]
    return word in SPLIT_WORDS and word not in WEAK_WORDS and entry.suffix != ".log"


def _is_beside_the_data(entry: Path) -> bool:
    """What a folder of data may hold without a word from us: its definition, scripts, a README."""
    if _is_hidden(entry.name) or entry.suffix.lower() in (".yaml", ".yml", ".md", ".py", ".sh"):
        return True
    return entry.stem.upper() in ("README", "LICENSE", "LICENCE", "NOTICE", "CITATION")


def from_suite_folder(
    folder: Path, name: str, sample: bool, say: Callable[[str], object]
) -> TaskData:
    """In a `sample` of a suite, a task with nothing to train on has its splits drawn anew."""
    if not (folder / name).is_dir():
        raise Refusal(f"{folder} needs a folder for each task, and has none named {name}.")
    data = from_folder(folder / name)
    if sample and not data.files.keys() & {"train", "all"}:
        say(f"{name} has no train file, so all three splits are drawn from what there is.")
        return data.pooled()
    return data


def from_upload(contents: Mapping[str, bytes]) -> TaskData:
    """Files by name. A single one is taken as undivided rows, whatever it is called."""
    label, source = "The upload", Source(kind="upload")
    files = tuple(
        DataFile(name, partial(io.BytesIO, content), len(content))
        for name, content in contents.items()
    )
    if len(files) == 1:
        return TaskData(label, source, {"all": files})
    for file in files:
        if not split_of(file.name):
            raise Refusal(f"{file.name}: name each file after its split: train, validation, test.")
    parts = by_split(label, files)
    return TaskData(label, source, parts, unread(contents, parts))
