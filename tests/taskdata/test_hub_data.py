import gzip
import json

import pytest

from consortium.spec.errors import Refusal, Unavailable
from consortium.taskdata import fixtures
from consortium.taskdata.freezing import freeze
from consortium.taskdata.hub_data import from_hub
from tests.support.stand_ins.hub import stand_in_hub
from tests.support.task_definitions import as_csv, definition, numbered_rows

FILES = {
    "hard/train-00000-of-00002.csv": as_csv(numbered_rows(10)),
    "hard/train-00001-of-00002.csv": as_csv(numbered_rows(10, 10)),
    "hard/validation-00000-of-00001.csv": as_csv(numbered_rows(7, 100)),
    "hard/test-00000-of-00001.csv": as_csv(numbered_rows(5, 200)),
    "easy/train-00000-of-00001.csv": as_csv(numbered_rows(50, 300)),
    "quiz.py": "raise SystemExit('a loading script was run')",
}


def config(name, *splits):
    files = [{"split": split, "path": f"{name}/{split}-*"} for split in splits]
    return {"config_name": name, "data_files": files}


CARD = {"configs": [config("hard", "train", "validation", "test"), config("easy", "train")]}


@pytest.fixture(scope="module")
def server():
    with stand_in_hub() as hub:
        yield hub


@pytest.fixture
def hub(server):
    server.recover()
    server.requests.clear()
    return server


def load(hub, **source):
    task = definition(hub={"dataset": "acme/quiz", "config": "hard"} | source)
    return task, from_hub(task, hub.url)


def frozen(task, data):
    return freeze(task, data, fixtures.load_protocol("founding")).task


def sizes(task, data):
    return tuple(frozen(task, data).sizes.to_json().values())


@pytest.mark.parametrize("card", [CARD, None], ids=["listed on the card", "found by name"])
def test_a_configuration_s_files_are_read_and_no_others(hub, card):
    hub.add_dataset("acme/quiz", FILES, card=card)
    assert sizes(*load(hub)) == (20, 7, 5)
    assert not [path for _, path, _ in hub.requests if "easy/" in path or "quiz.py" in path]


def test_the_commit_is_resolved_once_and_recorded(hub):
    repository = hub.add_dataset("acme/quiz", FILES, card=CARD)
    first = repository.main
    task, data = load(hub)
    repository.commit({"hard/test-00000-of-00001.csv": as_csv(numbered_rows(9, 200))})
    result = frozen(task, data)
    assert (result.source.kind, result.source.revision, result.sizes.test) == ("hub", first, 5)
    assert sizes(*load(hub))[2] == 9
    assert sizes(*load(hub, revision=first))[2] == 5


def test_a_definition_may_choose_among_the_splits(hub):
    hub.add_dataset("acme/quiz", FILES, card=CARD)
    assert sizes(*load(hub, splits={"train": "train", "test": "validation"})) == (16, 4, 7)


def test_a_data_set_with_one_split_is_divided(hub):
    hub.add_dataset("acme/quiz", FILES, card=CARD)
    assert sizes(*load(hub, config="easy")) == (32, 8, 10)


@pytest.mark.parametrize(
    ("repository", "source", "message"),
    [
        ({}, {"dataset": "acme/other"}, "does not exist, or is private"),
        ({"gated": True}, {}, "is gated"),
        ({}, {"revision": "v9"}, "has no branch, tag or commit 'v9'"),
        ({}, {"config": None}, "these configurations: hard, easy"),
        ({}, {"splits": {"test": "secret"}}, "no split 'secret'. It has: train, validation, test"),
        ({"card": {"configs": ["hard"]}}, {}, "`configs` cannot be read"),
    ],
)
def test_a_data_set_that_cannot_be_read_is_refused_with_its_cause(hub, repository, source, message):
    hub.add_dataset("acme/quiz", FILES, **{"card": CARD} | repository)
    with pytest.raises(Refusal, match=message):
        frozen(*load(hub, **source))


def test_a_hub_that_is_down_is_nobody_s_fault(hub):
    hub.add_dataset("acme/quiz", FILES, card=CARD)
    hub.fail(503)
    with pytest.raises(Unavailable, match="answered 503"):
        load(hub)


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def freezing(hub, files):
    hub.add_dataset("acme/quiz", files)
    return freeze(*load(hub, config=None), fixtures.load_protocol("founding"))


def test_numbered_and_gzipped_files_are_read_and_what_is_not_is_named(hub):
    files = {
        "train_0.jsonl.gz": gzip.compress(lines(numbered_rows(10))),
        "train_1.jsonl.gz": gzip.compress(lines(numbered_rows(10, 10))),
        "eval.jsonl": lines(numbered_rows(7, 100)),
        "extra.jsonl": lines(numbered_rows(3, 200)),
    }
    result = freezing(hub, files)
    assert result.task.sizes.to_json() == {"train": 16, "validation": 4, "test": 7}
    assert result.notes == ("Not read, as they serve no split: extra.jsonl.",)


GOOD, TESTED = numbered_rows(20), numbered_rows(5, 100)
UNUSABLE = [GOOD[0] | {"question": ""}, GOOD[0] | {"right": "-1"}, {"question": "And no more?"}]


def test_unusable_training_rows_are_counted_shown_and_left_out(hub):
    clean = freezing(hub, {"train.jsonl": lines(GOOD), "test.jsonl": lines(TESTED)})
    flawed = freezing(hub, {"train.jsonl": lines(UNUSABLE + GOOD), "test.jsonl": lines(TESTED)})
    assert flawed.snapshots == clean.snapshots
    assert "left_out" not in clean.task.to_json()
    assert flawed.task.left_out.rows == 3
    assert sorted(flawed.task.left_out.first) == [f"train.jsonl, line {n}" for n in (1, 2, 3)]
    assert "train.jsonl, line 1: column 'question' is empty" in flawed.notes[1]


@pytest.mark.parametrize(
    "files",
    [
        {"train.jsonl": GOOD, "test.jsonl": UNUSABLE[:1] + TESTED},
        {"train.jsonl": GOOD, "dev.jsonl": UNUSABLE[:1] + TESTED},
        {"train.jsonl": UNUSABLE[:1] + GOOD},
        {"train.jsonl": UNUSABLE * 7 + GOOD, "test.jsonl": TESTED},
    ],
    ids=["test", "validation that is tested", "undivided", "most of train"],
)
def test_no_row_that_could_be_tested_is_left_out_nor_most_of_a_file(hub, files):
    with pytest.raises(Refusal, match="line 1: column 'question' is empty"):
        freezing(hub, {name: lines(rows) for name, rows in files.items()})
