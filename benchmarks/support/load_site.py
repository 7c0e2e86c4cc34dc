"""The database behind `benchmarks.load` and `.growth`. Import it only once Django is set up."""

import time

import numpy as np
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from benchmarks.coverage import ITEMS, MODELS
from consortium.boards import rankings, summaries
from consortium.boards.models import Summary
from consortium.previews.models import Preview
from consortium.results.models import Result
from consortium.results.review import publication
from consortium.runs.models import Grading, HubModel, Submission
from consortium.runs.submissions import completion
from consortium.stats import bootstrap
from tests.support import factories
from tests.support.score_tables import FOUNDING_TASKS

WEAK, STRONG = np.array(MODELS["like GPT-2"]), np.array(MODELS["strong"])


def by_task(values):
    return dict(zip(FOUNDING_TASKS, values.tolist(), strict=True))


def found_suite(slug):
    """Nine tasks with as many test items as the founding suite's, and a published reference."""
    tasks = [
        factories.make_task(name, test=items)
        for name, items in zip(FOUNDING_TASKS, ITEMS, strict=True)
    ]
    factories.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    suite = factories.make_suite(slug, tasks, reference_skill=by_task(WEAK))
    rankings.advance()
    return suite


def fill(suite, total):
    """Published results up to `total`. They have no runs, so their replicates are simulated."""
    board, vendor, now = suite.board, factories.make_organisation(), timezone.now()
    reference = suite.reference.scores
    rows = {HubModel: [], Submission: [], Result: [], Summary: []}
    for number in range(suite.results.count(), total):
        random = np.random.default_rng(number)
        level = WEAK + random.uniform() * (STRONG - WEAK) + random.normal(0, 0.02, len(ITEMS))
        values = np.round(level.clip(0.01, 1) * ITEMS) / ITEMS
        scores, errors = by_task(values), by_task(np.sqrt(values * (1 - values) / ITEMS))
        name = f"vendor-{number % 40}/{suite.slug}-{number}"
        facts = {
            "revision": f"{number:040x}",
            "parameters": int(10 ** random.uniform(8, 10.5)),
            "licence": ("mit", "apache-2.0")[number % 2],
        }
        replicates = bootstrap.replicates_from_errors(name, scores, errors, reference)
        key, direct = f"{suite.pk:04x}{number:08x}", by_task(0.9 * values)
        summary = summaries.of_scores(board, key, scores, direct, replicates, model=name, **facts)
        model = HubModel(hub_id=name, files=[], **facts)
        shared = {"suite": suite, "model": model, "organisation": vendor}
        submission = Submission(state=Submission.State.FINISHED, **shared)
        summary.result = Result(
            id=key,
            submission=submission,
            scores=scores,
            direct_scores=direct,
            ratio=summary.figures["ratio"],
            published_at=now,
            **shared,
        )
        for row in (model, submission, summary.result, summary):
            rows[type(row)].append(row)
    for kind, made in rows.items():
        kind.objects.bulk_create(made, batch_size=500)
    connection.cursor().execute("ANALYZE")
    rankings.advance()


def pool_of(models, items):
    """A preview, and a task on which so many models of every ability have published answers."""
    task = factories.make_task(test=items)
    suite, random = factories.make_suite(tasks=[task]), np.random.default_rng(0)
    difficulties = random.normal(size=items)
    graded = Grading.objects.get(run__task=task, run__original=None)
    vendor = factories.make_delegate(kind="vendor")
    for _ in range(models - 1):
        right = random.logistic(size=items) < random.normal() - difficulties
        submission = factories.make_submission(suite, delegate=vendor)
        run = submission.runs.get()
        graded.pk, graded.run, graded.direct_score = None, run, right.mean()
        graded.direct_marks = (right + ord("0")).astype(np.uint8).tobytes().decode()
        graded.save(force_insert=True)
        result = Result.objects.create(
            id=f"pool{run.pk}",
            submission=submission,
            suite=suite,
            model=run.model,
            scores={},
            direct_scores={},
            ratio=1,
            published_at=timezone.now(),
        )
        result.gradings.add(graded)
    return Preview(suite=suite, model=factories.make_model()), task


def queries(address):
    """How many a request makes once the board is in memory."""
    client = Client(headers={"host": "127.0.0.1"})
    client.get(address)
    with CaptureQueriesContext(connection) as captured:
        assert client.get(address).status_code == 200
    return len(captured)


def login_cookie():
    client = Client()
    client.force_login(factories.make_delegate(), "django.contrib.auth.backends.ModelBackend")
    return f"sessionid={client.cookies['sessionid'].value}"


def publish_one(suite):
    """A real result, from its last run to its place on the board: seconds, and CPU seconds."""
    submission = factories.make_submission(suite)
    for run in submission.runs.all():
        factories.finish_run(run, by_task((WEAK + STRONG) / 2))
    started, cpu = time.perf_counter(), time.process_time()
    completion.settle()
    publication.advance()
    rankings.advance()
    address = f"/api/v1/suites/{suite.slug}/leaderboard"
    found = Client(headers={"host": "127.0.0.1"}).get(address, {"search": str(submission)})
    assert found.json()["items"][0]["result_id"] == submission.results.get().pk
    return time.perf_counter() - started, time.process_time() - cpu
