import json

import pytest
from django.core.management import call_command

from consortium.boards import catalogue
from consortium.members.models import AuditEntry
from consortium.spec.errors import Refusal
from tests.support.boards import names, shown
from tests.support.environment import real_data
from tests.support.factories import make_suite
from tests.support.score_tables import FOUNDING_TASKS, GPT2

pytestmark = pytest.mark.django_db
TABLE = "model,a,b\nbase,20,30\nnew,40,60\n"


@pytest.fixture
def run(tmp_path):
    def import_board(table=TABLE, *flags, **beside):
        for flag, text in {"table": table, **beside}.items():
            (tmp_path / flag).write_text(text)
        files = [f"--{flag}={tmp_path / flag}" for flag in beside]
        usual = ["--name=t", "--source=A paper", "--reference=BASE"]
        call_command("import_board", tmp_path / "table", *usual, *files, *flags)

    return import_board


def test_the_published_table_gives_the_published_figures(capsys):
    beside = {"errors": "trained_stderr", "direct": "direct"}
    call_command(
        "import_board",
        real_data("scores", "harmony_trained.csv"),
        *(
            f"--{flag}={real_data('scores', f'harmony_{name}.csv')}"
            for flag, name in beside.items()
        ),
        *("--name=harmony", "--source=LM-Harmony", f"--reference={GPT2}", "--json"),
        f"--tasks={','.join(FOUNDING_TASKS)}",
    )
    assert json.loads(capsys.readouterr().out)["models"] == 61
    board = catalogue.contents(catalogue.find("imported:harmony"))
    best, found = board.ranked[0], board.diagnostics
    assert (best.model, round(best.ratio, 4)) == ("Qwen/Qwen2.5-14B-Instruct", 3.5338)
    assert best.low < best.ratio < best.high
    assert (round(found.trained.mean_tau, 4), round(found.trained.explained[0], 4)) == (
        0.7649,
        0.9091,
    )
    assert found.direct.mean_tau < found.trained.mean_tau


def test_without_standard_errors_there_are_no_intervals(run):
    run()
    new = shown("imported:t")[0]
    assert (new.ratio, new.low, new.best_rank, new.result_id) == (2, None, None, None)
    assert AuditEntry.objects.get(act="board.imported").details["source"] == "A paper"


def test_direct_scores_and_facts_may_cover_some_models(run):
    run(direct="Model;B;A\nNEW;30;20\n", facts="model,License,parameters\nnew,mit,7B\nbase,n/a,-\n")
    new, base = shown("imported:t")
    assert (new.direct_ratio, new.gain, new.parameters, new.licence) == (1, 1, 7 * 10**9, "mit")
    assert (base.direct_ratio, base.parameters, base.licence) == (None, None, None)


@pytest.mark.parametrize(
    ("flags", "beside", "cause"),
    [
        (["--reference=bass"], {}, "Did you mean 'base'"),
        (["--name=A/B"], {}, "cannot name a board"),
        (["--source= "], {}, "A source is one line"),
        ([], {"direct": "model,a,b\nnewt,9,9\n"}, "direct: 'newt' has no scores.* mean 'new'"),
        ([], {"facts": "model,parameters\nnew,7\n"}, "line 2: '7' is not a number of parameters"),
        ([], {"facts": "model,colour\nnew,red\n"}, "needs a column"),
    ],
)
def test_a_bad_import_names_its_cause_and_loses_nothing(run, flags, beside, cause):
    run()
    with pytest.raises(Refusal, match=cause):
        run(TABLE, "--replace", *flags, **beside)
    assert names("imported:t") == ["new", "base"]


def test_a_board_is_overwritten_only_on_request(run):
    run()
    with pytest.raises(Refusal, match="--replace"):
        run(TABLE + "newer,50,70\n")
    assert names("imported:t") == ["new", "base"]
    run(TABLE + "newer,50,70\n", "--replace")
    assert names("imported:t") == ["newer", "new", "base"]


def test_only_an_imported_board_can_be_removed(run):
    make_suite("t")
    run()
    call_command("remove_board", "t")
    with pytest.raises(Refusal, match="No imported board"):
        call_command("remove_board", "t")
    assert [listing.slug for listing in catalogue.listings()] == ["t"]
