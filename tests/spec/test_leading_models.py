"""The manual's tables of models and cards say what the code would do."""

import re

import pytest

from consortium.spec.hub.architectures import why_not_runnable
from consortium.spec.memory import least_memory
from tests.support.environment import ROOT

PAGE = (ROOT / "docs" / "models.md").read_text()
MODELS = re.findall(r"^\| (.+) \| `(\w+)` \| ([\d,]+)B \| \w+ \| (.) \| (.) \|$", PAGE, re.M)
CARDS = re.findall(r"^\| (\d+) GB .* \| ([\d,]+) \| (\d+)B \| (\d+)B \|$", PAGE, re.M)


def number(text):
    return int(text.replace(",", ""))


def holds(mebibytes, billions, gpus):
    return least_memory(billions * 10**9, "bfloat16", gpus) <= number(mebibytes) * 2**20


def test_each_model_is_of_a_type_that_runs_and_takes_as_many_gpus_as_stated():
    memory = {gigabytes: mebibytes for gigabytes, mebibytes, *_ in CARDS}
    assert len(MODELS) == len(re.findall(r"^\| .+ \| `", PAGE, re.M)) > 20
    for name, kind, size, *stated in MODELS:
        assert why_not_runnable({"model_type": kind}) is None, name
        enough = (
            (str(gpus) for gpus in (1, 2, 4, 8) if holds(memory[card], number(size), gpus))
            for card in ("80", "141")
        )
        assert [next(counts, "-") for counts in enough] == stated, name


@pytest.mark.parametrize(("gigabytes", "mebibytes", "on_one", "on_eight"), CARDS)
def test_each_card_holds_the_largest_model_stated(gigabytes, mebibytes, on_one, on_eight):
    for billions, gpus in ((int(on_one), 1), (int(on_eight), 8)):
        assert holds(mebibytes, billions, gpus) and not holds(mebibytes, billions + 1, gpus)
