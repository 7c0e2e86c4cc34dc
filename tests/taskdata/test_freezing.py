import gzip
import json
import tracemalloc

import pytest

from consortium.spec.errors import Refusal
from consortium.spec.items import Item, Question, read_snapshot
from consortium.taskdata import fixtures, freezing, parts, task_data
from consortium.taskdata.freezing import freeze
from tests.support.environment import real_data
from tests.support.task_definitions import as_csv, definition, frozen_from, numbered_rows

TRAIN, VALIDATION, TEST = numbered_rows(50), numbered_rows(10, 100), numbered_rows(20, 200)
FILES = {"train.csv": TRAIN, "validation.csv": VALIDATION, "test.csv": TEST}


def numbers(items):
    return [int(item.prompt.split()[2].rstrip("?")) for item in items]


def sizes(frozen):
    return tuple(frozen.task.sizes.to_json().values())


def from_folder(folder, files, **options):
    for name, rows in files.items():
        (folder / name).write_bytes(rows if isinstance(rows, bytes) else as_csv(rows))
    protocol = fixtures.load_protocol("founding")
    return freeze(definition(), task_data.from_folder(folder), protocol, **options)


def test_snapshots_hold_the_items_in_file_order_and_questions_without_answers():
    frozen = frozen_from(FILES)
    names = frozen.task.snapshots
    test = read_snapshot(frozen.snapshots[names.test], Item, names.test)
    assert numbers(test) == list(range(200, 220))
    questions = read_snapshot(frozen.snapshots[names.questions], Question, names.questions)
    assert questions == [item.question() for item in test]


def test_one_changed_byte_of_a_snapshot_is_noticed():
    frozen = frozen_from(FILES)
    digest = frozen.task.snapshots.test
    with pytest.raises(Refusal, match="has been altered"):
        read_snapshot(frozen.snapshots[digest].replace(b"200", b"201"), Item, digest)


def test_the_digest_follows_the_items_and_the_definition_but_not_the_format():
    digest = frozen_from(FILES).task.digest()
    as_json = {f"My_{name[:-4]}.json": json.dumps(rows).encode() for name, rows in FILES.items()}
    assert frozen_from(as_json).task.digest() == digest
    assert frozen_from(FILES | {"test.csv": TEST[1:]}).task.digest() != digest
    assert frozen_from(FILES, definition(schedule="five_epochs")).task.digest() != digest


def test_draws_and_digests_never_change_between_releases():
    frozen = frozen_from({"quiz.csv": TRAIN})
    assert numbers(frozen.test) == [1, 8, 11, 13, 16, 20, 25, 34, 39, 47]
    assert (
        frozen.task.digest() == "1629758a04a1dde878598a5eae13e041d6400d7e59e2d91db0ebc6775a661ac4"
    )


@pytest.mark.parametrize("withheld", ["", "-1"])
def test_without_a_labelled_test_split_validation_is_tested_and_never_chosen_on(withheld):
    frozen = frozen_from(FILES | {"test.csv": [row | {"right": withheld} for row in TEST]})
    assert numbers(frozen.test) == list(range(100, 110))
    assert sizes(frozen) == (40, 10, 10)
    assert sorted(numbers(frozen.train + frozen.validation)) == list(range(50))
    assert frozen.task.drawn_from == {"train": "train", "validation": "train", "test": "validation"}


def test_a_partly_labelled_test_split_is_refused():
    with pytest.raises(Refusal, match=r"test\.csv, line 22: column 'right' is empty"):
        frozen_from(FILES | {"test.csv": [*TEST, TEST[0] | {"right": ""}]})


def test_a_test_file_whose_answer_column_is_misnamed_is_not_passed_over():
    misnamed = [{key.replace("right", "gold"): value for key, value in TEST[0].items()}]
    with pytest.raises(Refusal, match=r"test\.csv, line 2: there is no column 'right'"):
        frozen_from(FILES | {"test.csv": misnamed})


def test_copies_of_a_question_never_straddle_drawn_splits():
    frozen = frozen_from({"quiz.csv": TRAIN * 3})
    train, validation, test = map(set, map(numbers, (frozen.train, frozen.validation, frozen.test)))
    assert len(train) + len(validation) + len(test) == len(train | validation | test) == 50


def test_a_single_file_may_name_the_split_of_each_row():
    marks = {"Train": TRAIN, "dev": VALIDATION, "test": TEST}
    rows = [row | {"Split": mark} for mark, part in marks.items() for row in part]
    assert frozen_from({"quiz.csv": rows}).task == frozen_from(FILES).task
    with pytest.raises(Refusal, match="line 82: the split 'tset'"):
        frozen_from({"quiz.csv": [*rows, TEST[0] | {"Split": "tset"}]})


def test_a_cap_is_a_draw_that_keeps_the_order():
    drawn = numbers(frozen_from(FILES, max_train=10).train)
    assert len(drawn) == 10
    assert drawn == sorted(drawn) != list(range(10))
    first = frozen_from(FILES, max_test=3, first_test_rows=True)
    assert numbers(first.test) == [200, 201, 202]


def test_a_direct_test_reads_only_the_split_that_is_tested(tmp_path):
    frozen = from_folder(tmp_path, {"train.csv": b"\xff", "dev.csv": VALIDATION}, direct=True)
    assert sizes(frozen) == (0, 0, 10)


@pytest.mark.parametrize(("name", "tested"), [("test.csv", 20), ("quiz.csv", 4)])
def test_a_single_file_is_tested_whole_only_if_it_is_named_as_a_test(tmp_path, name, tested):
    (tmp_path / name).write_bytes(as_csv(TEST))
    data, protocol = task_data.from_folder(tmp_path / name), fixtures.load_protocol("founding")
    assert len(freeze(definition(), data, protocol, direct=True).test) == tested


def test_shards_are_joined_and_stray_files_are_left_alone(tmp_path):
    shards = {"train-00001-of-00002.csv": TRAIN[25:], "train-00000-of-00002.csv": TRAIN[:25]}
    strays = {"README.txt": b"Hello", "._test.csv": b"\0", "~$test.csv": b"\0"}
    frozen = from_folder(tmp_path, shards | strays | {"val.csv": VALIDATION, "TEST.CSV": TEST})
    assert frozen.task.snapshots == frozen_from(FILES).task.snapshots


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {}, "needs files named train, validation and test"),
        ({"train-0-of-2.csv": TRAIN, "train-1-of-2.csv": TEST}, {}, "has nothing to test on"),
        ({"test.csv": TEST, "dev.csv": VALIDATION}, {}, "has no train split"),
        (FILES | {"train_old.csv": TRAIN}, {}, "more than one train file"),
        (FILES | {"test.csv": b"question,right\n"}, {}, "test.csv: it has no rows"),
        ({"quiz.csv": TRAIN[:2]}, {}, "too few different rows"),
        (FILES, {"max_train": 0}, "must be at least 1"),
    ],
)
def test_data_that_cannot_make_a_task_is_refused(tmp_path, files, options, message):
    with pytest.raises(Refusal, match=message):
        from_folder(tmp_path, files, **options)


def test_a_schedule_must_be_one_of_the_protocol_s():
    with pytest.raises(Refusal, match="has only: one_epoch, five_epochs"):
        frozen_from(FILES, definition(schedule="forever"))


def test_rows_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(parts, "MAX_ROWS", 79)
    with pytest.raises(Refusal, match="more rows than the limit of 79"):
        frozen_from(FILES)


@pytest.mark.parametrize(
    ("name", "expected"), [("arc_challenge", (1119, 299, 1172)), ("nq_open", (785, 196, 3610))]
)
def test_real_tasks_freeze_whole(name, expected):
    data = task_data.from_folder(real_data("tasks", name))
    frozen = freeze(fixtures.load_task(name), data, fixtures.load_protocol("founding"))
    assert sizes(frozen) == expected


def test_a_folder_s_files_are_used_or_named(tmp_path):
    files = {"train.csv": TRAIN, "dev.csv": VALIDATION, "more.csv": TRAIN, "README.txt": b"Hello"}
    frozen = from_folder(tmp_path, files | {"eval.csv.gz": gzip.compress(as_csv(TEST))})
    assert frozen.task.snapshots == frozen_from(FILES).task.snapshots
    assert frozen.notes == (f"Not read, as they serve no split: {tmp_path / 'more.csv'}.",)
    (tmp_path / "eval.csv.gz").rename(tmp_path / "test.ods")
    with pytest.raises(Refusal, match=r"test\.ods cannot be read"):
        from_folder(tmp_path, {})


def test_a_row_that_is_unusable_in_an_upload_is_for_its_owner_to_mend():
    with pytest.raises(Refusal, match=r"train\.csv, line 52: column 'question' is empty"):
        frozen_from(FILES | {"train.csv": [*TRAIN, TRAIN[0] | {"question": ""}]})


@pytest.mark.slow
def test_the_memory_that_freezing_takes_does_not_follow_the_size_of_the_items():
    rows = [row | {"question": row["question"] + "x" * 50_000} for row in numbered_rows(800)]
    data, protocol = (
        task_data.from_upload({"quiz.csv": as_csv(rows)}),
        fixtures.load_protocol("founding"),
    )
    tracemalloc.start()
    with freezing.freeze_to_files(definition(), data, protocol) as frozen:
        peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frozen.task.sizes.test == 160
    assert peak < 800 * 50_000 / 3
