"""A peak rate at which the model failed a task has no run in the bundle, which says so."""

import pytest

from consortium.runs.submissions import completion, submitting
from tests.support import bundles
from tests.support import factories as make

pytestmark = pytest.mark.django_db


def test_the_bundle_names_the_rate_and_verifies(hub, client, tmp_path, capsys):
    make.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    hub.add_model("acme/tiny", make.model_files())
    suite = make.make_suite(tasks=1, peak_rates=[2e-4])
    submission = submitting.submit(make.make_delegate(), suite, "acme/tiny", peak=True).submission
    submission.runs.exclude(protocol=suite.protocol).update(state="failed", fault="model")
    completion.settle()
    bundle = bundles.download(client, make.finish_submission(submission), tmp_path)
    assert bundles.verify(capsys, bundle)[0] == 0
    silent = bundles.resign(bundles.unpack(bundle), lambda m: m["tasks"][0]["peak"].pop("failed"))
    assert "its rates the version's" in bundles.verify(capsys, bundles.pack(silent, tmp_path))[1]
