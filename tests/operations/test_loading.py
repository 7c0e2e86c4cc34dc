import io
import shutil

import pytest
import yaml
from django.core.management import call_command

from consortium.operations import demo_tasks
from consortium.operations.loading import load_suite
from consortium.runs.models import Run
from consortium.spec.errors import Conflict, Refusal
from consortium.suites.models import SuiteVersion, Task
from consortium.taskdata import fixtures
from consortium.taskdata.freezing import freeze
from tests.support.environment import real_data
from tests.support.factories import model_files
from tests.support.task_definitions import FIELDS, as_csv, numbered_rows

pytestmark = pytest.mark.django_db

DATA = {"train.csv": as_csv(numbered_rows(20)), "test.csv": as_csv(numbered_rows(9, 100))}
SUITE = {
    "slug": "2030.10",
    "title": "Quiz suite",
    "description": "One quiz.",
    "protocol": "founding",
    "reference_model": "acme/reference",
    "tasks": ["quiz.yaml"],
}


@pytest.fixture
def data_set(hub):
    hub.add_model("acme/reference", model_files())
    return hub.add_dataset("acme/quiz", DATA)


@pytest.fixture
def suite_file(tmp_path, data_set):
    (tmp_path / "quiz.yaml").write_text(yaml.safe_dump(FIELDS | {"hub": {"dataset": "acme/quiz"}}))
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(SUITE))
    (tmp_path / "capitals").mkdir()
    for name, content in DATA.items():
        (tmp_path / "capitals" / name).write_bytes(content)
    return tmp_path / "suite.yaml"


def test_the_command_freezes_from_the_hub_releases_and_queues_the_reference(suite_file, data_set):
    output = io.StringIO()
    call_command("load_suite", str(suite_file), stdout=output)
    assert "capitals: 16 train, 4 validation, 9 test" in output.getvalue()
    suite = SuiteVersion.objects.open().get(slug="2030.10", is_demonstration=False)
    (task,) = suite.ordered_tasks()
    assert task.spec.source.revision == data_set.main
    run = Run.objects.get()
    assert (run.task, run.model.hub_id, run.state) == (task, "acme/reference", "queued")


def test_loading_again_keeps_the_commit_of_the_first_load(suite_file, data_set):
    first = load_suite(suite_file)
    data_set.commit({"test.csv": as_csv(numbered_rows(3, 500))})
    assert load_suite(suite_file) == first
    assert (Task.objects.count(), Run.objects.count()) == (1, 1)


def test_a_changed_definition_cannot_take_a_released_slug(suite_file):
    load_suite(suite_file)
    suite_file.with_name("quiz.yaml").write_text(yaml.safe_dump(FIELDS | {"title": "Other"}))
    with pytest.raises(Conflict, match="differs in its tasks"):
        load_suite(suite_file)


def test_a_sample_from_a_folder_is_another_task_in_a_suite_of_another_name(suite_file):
    sample = load_suite(suite_file, data=suite_file.parent)
    assert load_suite(suite_file, data=suite_file.parent) == sample
    with pytest.raises(Conflict, match="differs in its items"):
        load_suite(suite_file, data=suite_file.parent, max_test=2)
    whole = load_suite(suite_file)
    assert (sample.slug, sample.is_demonstration) == ("2030.10-sample", True)
    assert sample.ordered_tasks() != whole.ordered_tasks()


def test_a_task_that_has_no_hub_data_set_is_whole_when_read_from_a_folder(suite_file):
    suite_file.with_name("quiz.yaml").write_text(yaml.safe_dump(FIELDS))
    with pytest.raises(Refusal, match="names no Hub data set"):
        load_suite(suite_file)
    assert load_suite(suite_file, data=suite_file.parent).slug == "2030.10"


def test_after_the_first_real_version_only_votes_make_more(suite_file):
    load_suite(suite_file)
    suite_file.write_text(yaml.safe_dump(SUITE | {"slug": "2031"}))
    with pytest.raises(Conflict, match="made by vote"):
        load_suite(suite_file)


def test_a_load_that_fails_leaves_nothing_behind(suite_file):
    shutil.copy(suite_file.with_name("quiz.yaml"), suite_file.with_name("twin.yaml"))
    suite_file.write_text(yaml.safe_dump(SUITE | {"tasks": ["quiz.yaml", "twin.yaml"]}))
    with pytest.raises(Conflict, match="two tasks of the same name"):
        load_suite(suite_file)
    with pytest.raises(Refusal, match="has none named capitals"):
        load_suite(suite_file, data=suite_file.parent / "capitals")
    assert not SuiteVersion.objects.exists() and not Task.objects.exists()


def test_the_founding_suite_loads_as_a_sample_of_real_rows(data_set, tmp_path):
    for file in real_data("tasks").glob("*/*.jsonl"):
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        head = file.read_bytes().splitlines(keepends=True)[:60]
        (tmp_path / file.parent.name / file.name).write_bytes(b"".join(head))
    caps = {"max_train": 8, "max_validation": 4, "max_test": 6}
    suite = load_suite("1.0", data=tmp_path, reference="acme/reference", **caps)
    tasks = suite.ordered_tasks()
    assert (suite.slug, len(tasks), Run.objects.count()) == ("1.0-sample", 9, 9)
    assert {tuple(task.spec.sizes.to_json().values()) for task in tasks} == {(8, 4, 6)}


def test_the_demonstration_needs_no_data_set(data_set):
    suite = load_suite("demo", reference="acme/reference")
    assert (suite.slug, suite.is_demonstration, Run.objects.count()) == ("demo", True, 3)
    assert demo_tasks.SPARE_TASK not in [task.name for task in suite.ordered_tasks()]


@pytest.mark.parametrize("name", demo_tasks.GENERATORS)
def test_a_demonstration_task_fills_its_splits_and_shares_no_question_among_them(name):
    frozen = freeze(fixtures.load_task(name), demo_tasks.data(name), fixtures.load_protocol("demo"))
    prompts = {item.prompt for item in frozen.train + frozen.validation + frozen.test}
    assert len(prompts) == sum(demo_tasks.SIZES.values())
