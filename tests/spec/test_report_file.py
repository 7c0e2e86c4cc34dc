"""Reading a report output by output must give what parsing it whole gives."""

import json
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consortium.spec import report_file
from consortium.spec.errors import Refusal
from consortium.spec.grading import Output
from consortium.spec.report import Environment, Report, Rounding
from consortium.spec.report_file import ReportFile

AWKWARD = ['"', "\\", "{", "}", "[", "]", ",", ":", '"direct":[', '"},{"', "\n", "é", "😀", " "]
TEXTS = st.lists(st.sampled_from(AWKWARD), max_size=6).map("".join)
OUTPUTS = st.lists(
    st.builds(Output, text=TEXTS, tokens=st.lists(st.integers(0, 9), max_size=3))
    | st.builds(Output, loglikelihoods=st.lists(st.floats(-9, 0), max_size=3)),
    max_size=6,
)


def report_of(direct, trained=None, label=""):
    machine = Environment(device=label, threads=1, precision="", platform="", libraries={})
    rounding = {"direct": Rounding(typical=0, shortfalls=(0.5, None))}
    return Report(direct=direct, trained=trained, environment=machine, rounding=rounding)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(OUTPUTS, st.none() | OUTPUTS, TEXTS, st.sampled_from([None, 0, 2]), st.booleans())
def test_any_spelling_of_a_report_is_read_as_it_is(direct, trained, label, indent, ascii):
    report = report_of(direct, trained, label)
    content = json.dumps(report.model_dump(mode="json"), indent=indent, ensure_ascii=ascii)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_file, "LARGEST_OUTPUT", 350)  # So that windows end within outputs.
        assert ReportFile(BytesIO(content.encode()), 6).whole() == report


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (b"[{},{},{}]", "more direct outputs than its 2 items"),
        (b"[{},]", "malformed"),
        (b"[{} {}]", "malformed"),
        (b'[{},{"text":"a}]', "malformed"),
        (b'[{},{"tokens":[-1]}]', "direct output on item 1 is malformed: tokens.0"),
        (b'[{}],"direct":[{}]', "direct outputs twice"),
        (rb'[{}],"\u0064irect":[{},{},{}]', "not two plain lists"),
        (b'[{"tokens":[%b0]}]' % (b"0," * 200_000), "pieces of JSON"),
    ],
    ids=range(8),
)
def test_what_is_no_plain_list_of_outputs_is_refused(outputs, cause):
    content = report_of(()).to_bytes().replace(b'"direct":[]', b'"direct":' + outputs)
    with pytest.raises(Refusal, match=cause):
        ReportFile(BytesIO(content), 2).whole()
