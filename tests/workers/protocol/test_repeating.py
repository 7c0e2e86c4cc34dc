"""Repeats of real runs, judged as an audit judges them."""

import shutil

import pytest

from consortium.spec.grading import Output, grade
from consortium.spec.job import Job, Repeat
from consortium.spec.release import PROCEDURE
from consortium.spec.repetition import compare
from tests.support.jobs import founding_protocol, lay_out_job, made_up_items
from workers.protocol import run as protocol
from workers.protocol.loading import load
from workers.protocol.plain import Plain

PROTOCOL = founding_protocol(
    precision="bfloat16", optimiser={"learning_rate": 0.01}, max_new_tokens=16
)


class Original:
    """A run on the plain path, which rounds otherwise than its repeats on the packed one."""

    def __init__(self, model, folder, written):
        self.model, self.folder = model, folder
        self.items = made_up_items(60 if written else 200, seed=3, written=written)
        self.options = {"written": written, "protocol": PROTOCOL, "test": self.items}
        schedule = "one_epoch" if written else "five_epochs"
        self.workspace = lay_out_job(folder / "first", schedule=schedule, **self.options)
        self.job = Job.model_validate_json(self.workspace.job.read_bytes())
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(protocol, "choose_engine", lambda model, *_: (Plain(model), "plain"))
            self.report = protocol.run_job(self.workspace, model, lambda _: None)

    def audit(self, claimed):
        repeat = Repeat.of(claimed.digest(), self.job.scoring, PROCEDURE)
        again = {"mode": "retest", "adapter": claimed.adapter, "repeat": repeat}
        workspace = lay_out_job(self.folder / claimed.digest(), **again, **self.options)
        workspace.add_snapshot(claimed.to_bytes())
        if claimed.adapter:
            shutil.copy(self.workspace.adapter, workspace.adapter)
        repeated = protocol.run_job(workspace, self.model, lambda _: None)
        held = {"scoring": self.job.scoring, "items": self.items, "tolerances": PROTOCOL.tolerances}
        return compare(claimed, repeated, retrained=False, **held)

    def with_outputs(self, changed):
        outputs = [changed.get(index, each) for index, each in enumerate(self.report.trained)]
        return self.report.model_copy(update={"trained": tuple(outputs)})


@pytest.fixture(scope="module")
def choices(tiny, tmp_path_factory):
    return Original(tiny(), tmp_path_factory.mktemp("choices"), written=False)


@pytest.fixture(scope="module")
def texts(tiny, tmp_path_factory):
    return Original(tiny(), tmp_path_factory.mktemp("texts"), written=True)


@pytest.mark.slow
def test_honest_choices_pass_and_one_item_turned_right_is_named(choices):
    assert choices.report.adapter
    assert choices.audit(choices.report).verdict == "within_tolerance"
    right = grade(choices.job.scoring, choices.items, choices.report.trained).correct
    index = right.index(False)
    values = list(choices.report.trained[index].loglikelihoods)
    values[choices.items[index].label] = -0.1
    found = choices.audit(choices.with_outputs({index: Output(loglikelihoods=values)}))
    assert (found.verdict, found.trained.items.strays) == ("different", (index,))
    assert found.direct.is_tolerated
    assert f"items beyond rounding: 1, first item {index}" in str(found)


@pytest.mark.slow
def test_honest_texts_pass_though_they_part_at_near_ties(texts):
    found = texts.audit(texts.report)
    assert found.verdict == "within_tolerance"


@pytest.mark.slow
def test_a_text_that_the_model_would_not_write_is_named_however_it_is_dressed(texts):
    encoder = load(texts.model, "float32")[1]
    yes, own = encoder.encode(" yes"), texts.report.trained
    forged = {
        3: Output(text=" yes", tokens=[*yes, encoder.eos]),
        5: Output(text=" yes", tokens=own[5].tokens),
        8: Output(text=" yes"),
        13: Output(text=" yes", tokens=[*yes, 10**9]),
        21: Output(text=encoder.tokenizer.decode(own[21].tokens[:2]), tokens=own[21].tokens[:2]),
    }
    found = texts.audit(texts.with_outputs(forged))
    assert (found.verdict, found.trained.items.strays) == ("different", tuple(forged))


@pytest.mark.parametrize("architecture", ["gpt2", "mixtral", "mamba"])
@pytest.mark.parametrize(
    ("precision", "least", "most"), [("float32", 0, 1e-4), ("bfloat16", 1e-3, 1)]
)
def test_rounding_fits_the_precision_and_changes_no_output(
    tiny, tmp_path, architecture, precision, least, most
):
    options = {"mode": "direct", "protocol": founding_protocol(precision=precision)}
    plain, measuring = (
        protocol.run_job(lay_out_job(tmp_path / name, **options, **more), tiny(architecture), id)
        for name, more in (("plain", {}), ("measuring", {"repeat": Repeat()}))
    )
    assert (plain.direct, plain.rounding) == (measuring.direct, None)
    assert least < measuring.rounding["direct"].typical < most
