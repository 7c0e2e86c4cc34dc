from io import StringIO

import pytest
import yaml
from django.core.management import call_command

from consortium.governance import pilots
from consortium.members import bylaws, delegates
from consortium.members.models import Organisation
from consortium.operations.loading import load_suite
from consortium.runs.models import Run
from consortium.spec.errors import Conflict, Refusal
from consortium.suites import versions
from tests.support.factories import PASSWORD, model_files
from tests.support.task_definitions import FIELDS, as_csv, numbered_rows

pytestmark = pytest.mark.django_db

NORTH = {"name": "North", "delegates": ["a@north.example"]}
SOUTH = {"name": "South", "delegates": ["b@south.example"]}
CHARTER = {
    "organisations": [
        {"name": "North Labs", "affiliate_of": "North", "delegates": ["c@labs.example"]},
        NORTH,
        SOUTH,
    ],
    "chair": "a@north.example",
    "suite": "demo",
    "reference_model": "acme/reference",
    "pilot_panel": ["acme/panel"],
    "bylaws": {"vote_days": 7},
}


@pytest.fixture
def found(hub, tmp_path):
    for name in ("acme/reference", "acme/panel"):
        hub.add_model(name, model_files())

    def run(*flags, **changes):
        (tmp_path / "charter.yaml").write_text(yaml.safe_dump(CHARTER | changes))
        output = StringIO()
        call_command("found", str(tmp_path / "charter.yaml"), *flags, stdout=output)
        return output.getvalue()

    return run


def test_a_charter_makes_members_rules_a_panel_and_a_suite_once(found):
    link = next(line for line in found().splitlines() if "a@north.example" in line)
    chair = delegates.accept(link.split("/")[-2], "Chair", PASSWORD)
    assert chair.is_chair
    assert Organisation.objects.get(name="North Labs").bloc == chair.organisation.pk
    assert bylaws.current().vote_days == 7
    assert [model.hub_id for model in pilots.panel()] == ["acme/panel"]
    assert Run.objects.filter(model__hub_id="acme/reference").count() == 3
    assert versions.current().slug == "demo"
    with pytest.raises(Conflict, match="has been founded"):
        found()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"organisations": [NORTH]}, "two voting members"),
        ({"organisations": [NORTH, SOUTH | {"affiliate_of": "North"}]}, "two voting members"),
        ({"organisations": [NORTH, SOUTH, SOUTH | {"name": "East"}]}, "listed twice"),
        ({"organisations": [NORTH, SOUTH | {"name": "NORTH"}]}, "already registered"),
        ({"chair": "z@elsewhere.example"}, "the chair must be"),
        ({"bylaws": {"vote_days": -1}}, "vote_days"),
        ({"pilot_panel": ["acme/absent"]}, "not on the Hub"),
    ],
)
def test_a_bad_charter_is_refused_and_can_be_mended(found, changes, cause):
    with pytest.raises(Refusal, match=cause):
        found(**changes)
    assert not Organisation.objects.exists()
    assert "Founded" in found()


def test_caps_found_a_trial_consortium_on_a_sample(found):
    found("--max-train=8", "--max-validation=4", "--max-test=6")
    sizes = {
        tuple(task.spec.sizes.to_json().values()) for task in versions.current().ordered_tasks()
    }
    assert (versions.current().slug, sizes) == ("demo-sample", {(8, 4, 6)})


def test_a_sample_that_was_loaded_first_is_founded_on(found, tmp_path):
    suite = {"slug": "quiz", "title": "Quiz", "description": "One quiz.", "protocol": "founding"}
    suite |= {"reference_model": "acme/reference", "tasks": ["quiz.yaml"]}
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
    (tmp_path / "quiz.yaml").write_text(yaml.safe_dump(FIELDS | {"hub": {"dataset": "acme/quiz"}}))
    (tmp_path / "capitals").mkdir()
    (tmp_path / "capitals" / "train.csv").write_bytes(as_csv(numbered_rows(20)))
    (tmp_path / "capitals" / "test.csv").write_bytes(as_csv(numbered_rows(9, 100)))
    sample = load_suite(tmp_path / "suite.yaml", data=tmp_path, max_train=8)

    with pytest.raises(Conflict, match="differs in its items"):
        found(f"--data={tmp_path}", "--max-train=9", suite="suite.yaml")
    assert "keeps the items that it has" in found(f"--data={tmp_path}", suite="suite.yaml")
    assert (versions.current(), Organisation.objects.count()) == (sample, 3)
