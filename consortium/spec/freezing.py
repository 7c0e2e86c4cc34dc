"""Freezing a task: its splits and caps are drawn once, and its items are named by digest."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO

from consortium.spec.errors import Refusal
from consortium.spec.item_pool import NONE, ItemPool, Selection
from consortium.spec.items import Item, read_snapshot
from consortium.spec.parts import Parts, Reading, Watch
from consortium.spec.protocol import Protocol
from consortium.spec.records import Record
from consortium.spec.sheets import PIECE
from consortium.spec.task import SPLITS, FrozenTask, Part, Sizes, Snapshots, Split, TaskDefinition
from consortium.spec.task_data import TaskData

MAX_ROWS = 1_000_000
# The share of undivided data that becomes the test split.
TEST_SHARE = 0.2

__all__ = ["Frozen", "FrozenFiles", "Reading", "TooFewRows", "Watch", "freeze", "freeze_to_files"]


class TooFewRows(Refusal):
    """The rows are sound, but make no three splits. Their `items` can still be checked."""

    def __init__(self, cause: str, parts: Parts, pool: ItemPool) -> None:
        super().__init__(cause)
        self.notes = tuple(parts.notes)
        self.items = [item for part in parts.items.values() for item in pool.items(part[:1000])]


@dataclass(frozen=True)
class Frozen:
    """A frozen task, its items in the order of their files, and its snapshots by digest.

    The `notes` are for the person who froze it: what was not used, or not as it may be meant.
    """

    task: FrozenTask
    snapshots: dict[str, bytes]
    train: tuple[Item, ...]
    validation: tuple[Item, ...]
    test: tuple[Item, ...]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class FrozenFiles:
    """The same with no item in memory: its snapshots are temporary files."""

    task: FrozenTask
    snapshots: dict[str, IO[bytes]]
    notes: tuple[str, ...]


def freeze(
    definition: TaskDefinition,
    data: TaskData,
    protocol: Protocol,
    *,
    max_train: int | None = None,
    max_validation: int | None = None,
    max_test: int | None = None,
    direct: bool = False,
    first_test_rows: bool = False,
    watch: Watch | None = None,
) -> Frozen:
    """The same rows always give the same task, whatever the format of their files.

    `max_…` replace the protocol's caps. With `first_test_rows`, `max_test` takes the first rows
    instead of a draw. A `direct` task has only a test split, and cannot be trained on.
    """
    caps = (max_train, max_validation, max_test)
    with freeze_to_files(
        definition, data, protocol, caps, direct, first_test_rows, watch
    ) as frozen:
        snapshots = {digest: file.read() for digest, file in frozen.snapshots.items()}
    digests = (getattr(frozen.task.snapshots, split) for split in SPLITS)
    train, validation, test = (tuple(read_snapshot(snapshots[d], Item, d)) for d in digests)
    return Frozen(frozen.task, snapshots, train, validation, test, frozen.notes)


@contextmanager
def freeze_to_files(
    definition: TaskDefinition,
    data: TaskData,
    protocol: Protocol,
    caps: tuple[int | None, int | None, int | None] = (None, None, None),
    direct: bool = False,
    first_test_rows: bool = False,
    watch: Watch | None = None,
    salt: str | None = None,
) -> Iterator[FrozenFiles]:
    """`freeze` in bounded memory, however many rows there are and however long.

    Each test item carries the `salt`, which a consortium draws for a sealed task.
    """
    if definition.schedule not in protocol.schedules:
        raise Refusal(
            f"Task {definition.name} names the schedule {definition.schedule!r}, but protocol "
            f"{protocol.name} has only: {', '.join(protocol.schedules)}."
        )
    if any(cap is not None and cap < 1 for cap in caps):
        raise Refusal("A cap on a split must be at least 1.")
    with ExitStack() as files:
        pool = ItemPool(files.enter_context(SpooledTemporaryFile(PIECE)))
        parts = Parts(definition, pool, MAX_ROWS, watch)
        parts.read(data, direct)
        splits, drawn_from = _splits(data.label, parts, pool, protocol.validation_share, direct)
        if definition.sealed:
            _require_secret(pool, splits)
        if first_test_rows:
            splits["test"] = splits["test"][: caps[2]]
        for split, cap in zip(SPLITS, caps, strict=True):
            most, items = cap or getattr(protocol.caps, split), splits.get(split, NONE)
            splits[split] = pool.draw(items, most, f"cap {split}")
            if len(items) > most and not cap:
                parts.notes.append(f"Of {len(items):,} {split} rows, the protocol draws {most:,}.")
        contents: dict[str, Iterable[Record]] = {s: pool.items(splits[s]) for s in SPLITS}
        contents["test"] = _salted(pool.items(splits["test"]), salt)
        contents["questions"] = map(Item.question, _salted(pool.items(splits["test"]), salt))
        digests, snapshots = {}, dict[str, IO[bytes]]()
        for name, rows in contents.items():
            file = files.enter_context(SpooledTemporaryFile(PIECE))
            digests[name] = _write_snapshot(rows, file)
            snapshots[digests[name]] = file
        task = FrozenTask(
            definition=definition,
            source=data.source,
            snapshots=Snapshots(**digests),
            sizes=Sizes(**{split: len(splits[split]) for split in SPLITS}),
            drawn_from=drawn_from,
            left_out=parts.left_out(),
        )
        yield FrozenFiles(task, snapshots, tuple(parts.notes))


def _require_secret(pool: ItemPool, splits: dict[Split, Selection]) -> None:
    """Before any cap is drawn, since a row that a cap leaves out was offered as public too."""
    tested = [item.fingerprint() for item in pool.items(splits["test"])]
    for split in splits.keys() - {"test"}:
        public = {item.fingerprint() for item in pool.items(splits[split])}
        if places := [place for place, each in enumerate(tested, 1) if each in public]:
            raise Refusal(
                f"Sealed test items that also stand in the {split} split, which is public: "
                f"{len(places):,}, starting with test item {places[0]}. Take them out of either."
            )


def _salted(items: Iterable[Item], salt: str | None) -> Iterable[Item]:
    return (item.model_copy(update={"salt": salt}) for item in items) if salt else items


def _write_snapshot(rows: Iterable[Record], file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        file.write(line := row.to_bytes() + b"\n")
        digest.update(line)
    file.seek(0)
    return digest.hexdigest()


def _splits(
    label: str, parts: Parts, pool: ItemPool, validation_share: float, direct: bool
) -> tuple[dict[Split, Selection], dict[Split, Part]]:
    """Test first, so that no test row can serve in another split."""

    def set_aside(items: Selection, share: float, split: Split) -> tuple[Selection, Selection]:
        aside, rest = pool.divide(items, max(round(share * len(items)), 1), f"set aside {split}")
        if not len(rest):
            cause = f"There are too few different rows to set a {split} split aside."
            raise TooFewRows(cause, parts, pool)
        if copies := len(items) - len(aside) - len(rest):
            parts.notes.append(f"Rows left out, as copies of a {split} question: {copies:,}.")
        return aside, rest

    tested: Part
    trained: Part
    if len(undivided := parts["all"]):
        tested = trained = "all"
        test, rest = set_aside(undivided, TEST_SHARE, "test")
    else:
        tested, trained = "test" if len(parts["test"]) else "validation", "train"
        if not len(test := parts[tested]):
            raise Refusal(f"{label} has nothing to test on: it needs a test or validation split.")
        rest = NONE if direct else parts["train"]
    if direct:
        return {"test": test}, {"test": tested}
    if not len(rest):
        raise Refusal(f"{label} has no train split, so a model can only be tested directly on it.")
    validated: Part = "validation"
    if tested != "test" or not len(validation := parts["validation"]):
        validated = trained
        validation, rest = set_aside(rest, validation_share, "validation")
    return (
        {"train": rest, "validation": validation, "test": test},
        {"train": trained, "validation": validated, "test": tested},
    )
