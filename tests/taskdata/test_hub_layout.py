"""Our reading of a data set's layout, against that of the `datasets` library itself."""

from pathlib import Path

import pytest
from datasets import load_dataset_builder
from yaml import safe_dump

from consortium.spec.errors import Refusal
from consortium.spec.task import HubSource
from consortium.taskdata import hub_layout

SOURCE = HubSource(dataset="acme/quiz")


def card(**config):
    return [{"config_name": "default", **config}]


def listed(**splits):
    return card(data_files=[{"split": name, "path": path} for name, path in splits.items()])


LAYOUTS = [
    ("train/data.jsonl test/data.jsonl", None),
    ("train_0.jsonl train_1.jsonl valid.jsonl eval.jsonl", None),
    ("train.jsonl test.jsonl eval.jsonl extra.jsonl", None),
    ("train.jsonl.gz test.jsonl.gz", None),
    ("data/train-00000-of-00001-9f3a.csv data/test_hard-00000-of-00001-77b0.csv test.csv", None),
    ("v1/training-set/a/0.csv v1/training-set/1.csv v1/my_dev/0.csv v1/contest/0.csv", None),
    ("train1.csv quiz.test.csv latest.csv pretrain.csv", None),
    ("a.jsonl more/b.json dataset_infos.json .cache/c.json __MACOSX/a.jsonl", None),
    ("train.csv train.jsonl test.csv test.jsonl", None),
    ("quiz.csv LICENSE.txt", None),
    ("d/train.csv d/old/train.csv d/test.csv", listed(train="d/*n.csv", test="./d/test.csv")),
    ("d/a.csv d/old/b.csv t/c.csv t/.d.csv", listed(train="d/**/*.csv", test=["t/*"])),
    ("x/train/0.csv x/test/0.csv y/train/0.csv", card(data_dir="x")),
    ("x/a.csv x/b.csv a.csv", card(data_dir="x", data_files="a.csv")),
]


@pytest.mark.parametrize(("files", "configs"), LAYOUTS, ids=[files for files, _ in LAYOUTS])
def test_files_resolve_as_the_datasets_library_resolves_them(tmp_path, files, configs):
    folder = tmp_path / "quiz"
    for name in files.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("{}")
    if configs:
        (folder / "README.md").write_text(f"---\n{safe_dump({'configs': configs})}---\n")
    builder = load_dataset_builder(str(folder), cache_dir=str(tmp_path / "cache"))
    theirs = {
        str(split): sorted(str(Path(path).relative_to(folder)) for path in paths)
        for split, paths in builder.config.data_files.items()
    }
    assert hub_layout.resolve("It", SOURCE, configs, sorted(files.split())).splits == theirs


def parts(files, configs=None, **source):
    hub = SOURCE.model_copy(update=source)
    layout = hub_layout.resolve("It", hub, configs, sorted(files.split()))
    return {
        part: " ".join(paths) for part, paths in hub_layout.ours("It", hub, layout.splits).items()
    }


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("Train.csv", "TEST.csv"),
        ("eval_data/train.csv", "eval_data/test.csv"),
        ("human_eval_train.csv", "human_eval_test.csv"),
    ],
)
def test_plainly_named_splits_are_never_mixed(train, test):
    assert parts(f"{train} {test}") == {"train": train, "test": test}


def test_a_split_answers_to_our_word_for_it():
    dev = "data/dev-00000-of-00001.csv"
    assert parts(f"{dev} data/train-00000-of-00001.csv", splits={"test": "validation"}) == {
        "test": dev
    }


@pytest.mark.parametrize(
    ("files", "configs", "message"),
    [
        ("a.csv b.csv", listed(train="*.csv", test="b.csv"), "b.csv in two splits"),
        ("train.csv dev.csv test.jsonl.zst", None, "test.jsonl.zst, but we read only"),
        ("a.csv b.csv", listed(easy="a.csv", hard="b.csv"), "these splits: easy, hard"),
    ],
)
def test_a_layout_that_cannot_be_used_whole_is_refused(files, configs, message):
    with pytest.raises(Refusal, match=message):
        parts(files, configs)
