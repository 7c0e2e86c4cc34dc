"""Rows for tests that need no worker. Outputs are made up here, then graded by the real grader.

suite = make_suite()                      # released, three tasks, reference published
result = publish(suite, skill=0.8)        # a vendor's model, through to the board
"""

import hashlib
import itertools

from consortium.core import blobs
from consortium.members import bylaws, delegates, organisations, tokens
from consortium.results.models import Result
from consortium.results.review import publication
from consortium.runs import evidence
from consortium.runs.execution import workers
from consortium.runs.models import Device, HubModel, Purpose, Run, Submission, Worker
from consortium.runs.submissions import completion, planning, submitting
from consortium.spec.hub.model_files import weights_fingerprint
from consortium.spec.items import Item, write_snapshot
from consortium.spec.job import ModelFile
from consortium.spec.protocol import Protocol
from consortium.spec.records import digest_of
from consortium.spec.task import FrozenTask
from consortium.suites import store, versions
from consortium.suites.models import SuiteVersion
from consortium.taskdata import fixtures
from tests.support.stand_ins.hub import fake_weights
from tests.support.stand_ins.simulated_models import EXACT, make_report

PASSWORD = "a password only for tests"
_numbers = itertools.count(1)


def make_organisation(name=None, kind="voting", *, admitted=True, **options):
    organisation = organisations.register(name or f"Laboratory {next(_numbers)}", kind, **options)
    if admitted:
        organisations.admit(organisation)
    return organisation


def make_delegate(organisation=None, *, chair=False, **options):
    """A delegate of this organisation, or of a new one made with `options`."""
    organisation = organisation or make_organisation(**options)
    number = next(_numbers)
    email = f"delegate{number}@{organisation.slug}.example"
    return delegates.enrol(organisation, email, f"Delegate {number}", PASSWORD, as_chair=chair)


def bearer(delegate):
    """Headers for the API: client.get(path, headers=bearer(delegate))."""
    return {"Authorization": f"Bearer {tokens.issue(delegate, 'tests')}"}


def set_bylaws(**changes):
    bylaws.adopt(changes)


def make_task(name=None, *, test=40, train=16, **definition):
    name = name or f"task_{next(_numbers)}"
    sizes = {"train": train, "validation": 8, "test": test}
    splits = {
        split: [
            Item(prompt=f"{name} {split} {n}:", choices=("aa", "bb", "cc", "dd"), label=n % 4)
            for n in range(size)
        ]
        for split, size in sizes.items()
    }
    if definition.get("sealed"):
        splits["test"] = [item.model_copy(update={"salt": "5a17" * 8}) for item in splits["test"]]
    splits["questions"] = [item.question() for item in splits["test"]]
    definition = {
        "name": name,
        "title": name.replace("_", " ").capitalize(),
        "description": "Made for a test.",
        "authors": "The tests",
        "licence": "CC0-1.0",
        "kind": "choice",
        "prompt": "{question}",
        "choices": "choices",
        "answer": "answer",
        "answer_format": "text",
        "scoring": {"metric": "acc"},
        "schedule": "one_epoch",
    } | definition
    snapshots = {split: blobs.store(write_snapshot(rows)) for split, rows in splits.items()}
    frozen = FrozenTask(
        definition=definition, source={"kind": "folder"}, snapshots=snapshots, sizes=sizes
    )
    return store.store_task(frozen, [])


def make_protocol(**changes):
    founding = fixtures.load_protocol("founding").to_json()
    return store.store_protocol(Protocol(**founding | {"precision": "float32"} | changes))


def make_model(hub_id=None, **facts):
    hub_id = hub_id or f"acme/model-{next(_numbers)}"
    weights = {"path": "model.safetensors", "size": 4, "sha256": digest_of(hub_id.encode())}
    facts = {
        "revision": hashlib.sha1(hub_id.encode()).hexdigest(),
        "parameters": 100_000_000,
        "architecture": "gpt2",
        "licence": "mit",
        "files": [weights],
    } | facts
    facts["weights"] = weights_fingerprint(ModelFile(**file) for file in facts["files"])
    return HubModel.objects.get_or_create(
        hub_id=hub_id, revision=facts.pop("revision"), defaults=facts
    )[0]


def model_files(**changes):
    """A repository that passes intake but cannot be loaded, for `hub.add_model`."""
    config = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]}
    files = {"config.json": config, "tokenizer.json": {}, "model.safetensors": fake_weights(1000)}
    return files | changes


def make_suite(slug=None, tasks=3, *, protocol=None, reference=None, reference_skill=0.3, **fields):
    """A released version. With `reference_skill=None` its reference's runs stay queued."""
    slug = slug or f"suite-{next(_numbers)}"
    reference = reference or make_model("acme/reference")
    suite = SuiteVersion.objects.create(
        **{"title": f"Suite {slug}"} | fields,
        slug=slug,
        protocol=protocol or make_protocol(),
        reference_id=reference.hub_id,
        reference_revision=reference.revision,
    )
    tasks = [make_task() for _ in range(tasks)] if isinstance(tasks, int) else tasks
    versions.set_tasks(suite, tasks)
    versions.release(suite)
    submitting.submit_references()
    if reference_skill is not None:
        reference = suite.submissions.get()
        finish_submission(reference, reference_skill)
        pass_audits_of(reference.runs.all())
    return suite


def make_worker(name=EXACT):
    return Worker.objects.filter(name=name).first() or workers.enrol(name)[0]


def finish_run(run, skill=None, direct_skill=None, worker=None):
    """`skill` is the share of items answered rightly, or a mapping from task names to it."""
    skill, direct_skill = (
        value[run.task.name] if isinstance(value, dict) else value
        for value in (skill, direct_skill)
    )
    worker = worker or make_worker()
    evidence.finish(run, make_report(run, skill, direct_skill, worker.name), worker)
    return run


def make_submission(suite, model=None, delegate=None, **fields):
    """A queued submission, without asking a Hub."""
    model = model or make_model()
    delegate = delegate or make_delegate(kind="vendor")
    organisation = delegate.organisation
    submission = Submission.objects.create(
        suite=suite,
        organisation=organisation,
        delegate=delegate,
        requested=f"{model.hub_id}@main",
        model=model,
        state=Submission.State.QUEUED,
        **fields,
    )
    submission.runs.set(planning.ensure_suite_runs(model, suite, Purpose.SUBMISSION, organisation))
    return submission


def finish_submission(submission, skill=0.5, direct_skill=None):
    """Its result: under review, unless the bylaws ask for none."""
    for run in submission.runs.exclude(state=Run.State.DONE):
        finish_run(run, skill, direct_skill)
    completion.settle()
    publication.advance()
    submission.refresh_from_db()
    return Result.objects.filter(submission=submission).first()


def pass_audits(result):
    """An honest worker does the result's queued audits."""
    pass_audits_of(result.runs())
    result.refresh_from_db()


def pass_audits_of(runs, worker="auditor"):
    audits = Run.objects.filter(original__in=runs, state=Run.State.QUEUED)
    for audit in audits:
        finish_run(audit, worker=make_worker(worker))
    if audits:
        Device.objects.filter(offer__in=[audit.pk for audit in audits]).update(offer=None)
        publication.advance()


def publish(suite, model=None, skill=0.5, direct_skill=None, delegate=None):
    """A published result. It ends review, and audits by share, for the rest of the test."""
    if bylaws.current().review_days:
        set_bylaws(review_days=0, retest_share=0, retrain_share=0)
    result = finish_submission(make_submission(suite, model, delegate), skill, direct_skill)
    pass_audits(result)
    return result
