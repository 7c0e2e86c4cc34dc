"""Freezing a task: its splits and caps are drawn once, and its items are named by digest."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from consortium.spec.errors import Refusal
from consortium.spec.items import Item, read_snapshot
from consortium.spec.protocol import Protocol
from consortium.spec.records import Record
from consortium.spec.task import SPLITS, FrozenTask, Part, Sizes, Snapshots, Split, TaskDefinition
from consortium.taskdata.item_pool import NONE, ItemPool, Selection
from consortium.taskdata.parts import Parts, Watch
from consortium.taskdata.readers.sheets import PIECE
from consortium.taskdata.row_keys import History, Keys, among, joined
from consortium.taskdata.task_data import TaskData

# The share of undivided data that becomes the test split.
TEST_SHARE = 0.2


class TooFewRows(Refusal):
    """The rows are sound, but make no three splits. Their `items` can still be checked."""

    def __init__(self, cause: str, parts: Parts) -> None:
        super().__init__(cause)
        self.notes = tuple(parts.notes)
        firsts = (part[:1000] for part in parts.items.values())
        self.items = [item for part in firsts for item in parts.pool.items(part)]


@dataclass(frozen=True)
class Frozen:
    """A frozen task, its items in the order of their files, and its snapshots by digest.

    The `notes` are for the person who froze it: what was not used, or not as it may be meant.
    `rows` are the keys of each split's rows, where there was a history to make them by.
    """

    task: FrozenTask
    snapshots: dict[str, bytes]
    train: tuple[Item, ...]
    validation: tuple[Item, ...]
    test: tuple[Item, ...]
    notes: tuple[str, ...] = ()
    rows: dict[Split, Keys] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class FrozenFiles:
    """The same with no item in memory: its snapshots are temporary files."""

    task: FrozenTask
    snapshots: dict[str, IO[bytes]]
    notes: tuple[str, ...]
    rows: dict[Split, Keys]


def freeze(
    definition: TaskDefinition, data: TaskData, protocol: Protocol, **options: Any
) -> Frozen:
    """`freeze_to_files` with the same options, and with all that it makes read into memory."""
    with freeze_to_files(definition, data, protocol, **options) as frozen:
        snapshots = {digest: file.read() for digest, file in frozen.snapshots.items()}
    digests = (getattr(frozen.task.snapshots, split) for split in SPLITS)
    train, validation, test = (tuple(read_snapshot(snapshots[d], Item, d)) for d in digests)
    return Frozen(frozen.task, snapshots, train, validation, test, frozen.notes, frozen.rows)


@contextmanager
def freeze_to_files(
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
    salt: str = "",
    history: History | None = None,
) -> Iterator[FrozenFiles]:
    """Freeze in bounded memory, however many rows there are and however long.

    But for a `history`, the same rows give the same task, whatever their files' format.
    `max_…` replace the protocol's caps. With `first_test_rows`, `max_test` takes the first rows
    instead of a draw. A `direct` task has only a test split, and cannot be trained on.

    A consortium draws a `salt` for a sealed task. Each test item carries it, and it seeds the draw
    of the test split, so that nobody can work out which rows of a known collection are in it.
    """
    if definition.schedule not in protocol.schedules:
        raise Refusal(
            f"Task {definition.name} names the schedule {definition.schedule!r}, but protocol "
            f"{protocol.name} has only: {', '.join(protocol.schedules)}."
        )
    caps = (max_train, max_validation, max_test)
    if any(cap is not None and cap < 1 for cap in caps):
        raise Refusal("A cap on a split must be at least 1.")
    history = history or (History() if definition.sealed else None)
    with ExitStack() as files:
        pool = ItemPool(files.enter_context(SpooledTemporaryFile(PIECE)), history, salt)
        parts = Parts(definition, pool, watch)
        parts.read(data, direct)
        splits, drawn_from = _splits(data.label, parts, protocol.validation_share, direct)
        if definition.sealed:
            _require_secret(pool, splits)
        if first_test_rows:
            splits["test"] = splits["test"][:max_test]
        for split, cap in zip(SPLITS, caps, strict=True):
            most, items = cap or getattr(protocol.caps, split), splits.get(split, NONE)
            splits[split] = pool.cap(items, most, split)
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
        keys = {split: pool.keys(splits[split]) for split in SPLITS}
        yield FrozenFiles(task, snapshots, tuple(parts.notes), keys)


def keys_of_rows(definition: TaskDefinition, data: TaskData, secret: bytes) -> Keys:
    """Of every row that makes an item, whatever its split."""
    with SpooledTemporaryFile(PIECE) as file:
        parts = Parts(definition, ItemPool(file, History(secret)))
        parts.read(data)
        return joined(map(parts.pool.keys, parts.items.values()))


def _require_secret(pool: ItemPool, splits: dict[Split, Selection]) -> None:
    """Before any cap is drawn, since a row that a cap leaves out was offered as public too."""
    tested = pool.keys(splits["test"])
    for split in sorted(splits.keys() - {"test"}):
        if len(places := among(tested, pool.keys(splits[split])).nonzero()[0] + 1):
            raise Refusal(
                f"Sealed test items that also stand in the {split} split, which is public: "
                f"{len(places):,}, starting with test item {places[0]}. Take them out of either."
            )


def _salted(items: Iterable[Item], salt: str) -> Iterable[Item]:
    return (item.model_copy(update={"salt": salt}) for item in items) if salt else items


def _write_snapshot(rows: Iterable[Record], file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        file.write(line := row.to_bytes() + b"\n")
        digest.update(line)
    file.seek(0)
    return digest.hexdigest()


def _splits(
    label: str, parts: Parts, validation_share: float, direct: bool
) -> tuple[dict[Split, Selection], dict[Split, Part]]:
    """Test first, so that no test row can serve in another split."""

    def set_aside(items: Selection, share: float, split: Split) -> tuple[Selection, Selection]:
        aside, rest = parts.pool.set_aside(items, max(round(share * len(items)), 1), split)
        if not len(aside):
            raise Refusal(
                f"No row is left to test on: all {len(items):,} have been readable or used for "
                "practice before. Add new rows."
            )
        if parts.definition.sealed and split == "test":
            rest = rest[~among(parts.pool.keys(rest), parts.pool.keys(aside))]
        if not len(rest):
            cause = f"There are too few different rows to set a {split} split aside."
            raise TooFewRows(cause, parts)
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
