"""A vendor with a proved namespace, and the evidence of a run of its own, made up."""

import io

from consortium.runs.hub import namespaces
from consortium.runs.models import Run
from consortium.runs.submissions import planning
from consortium.spec.bundle import archive
from consortium.spec.bundle.evidence import INDEX, Evidence, OwnRun
from consortium.spec.records import digest_of
from consortium.spec.report import job_digest
from tests.support import factories as make
from tests.support.stand_ins.simulated_workers import ADAPTER

TOKEN = "hf_the_consortiums"
PRIVATE = {"private": True, "readers": [TOKEN]}


def prove(hub, delegate, name):
    hub.add_model(f"{name}/proof", {namespaces.challenge(delegate.organisation, name): ""})
    return namespaces.prove(delegate, f"{name}/proof")[0]


def evidence_parts(suite, model, skill=0.9, **changes):
    """The files of an `evidence.zip` by path. `model` is a `HubModel`, which need not be saved."""
    parts, runs = {}, []
    for task in (task for task in suite.ordered_tasks() if not task.is_sealed):
        work = {"protocol": suite.protocol, "questions": task.spec.snapshots.questions}
        done = Run(model=model, task=task, seed=0, **work)
        of_its_job = {"adapter": digest_of(ADAPTER), "job": job_digest(planning.job_for(done))}
        report = make.make_report(done, skill).model_copy(update=of_its_job)
        named = {"report": report.digest(), "adapter": report.adapter}
        runs.append(run := OwnRun(task=task.name, task_digest=task.digest, seed=0, **named))
        parts |= zip(run.files(), (report.to_bytes(), ADAPTER), strict=True)
    index = {"suite": suite.slug, "suite_digest": suite.digest, "model": model.spec, "runs": runs}
    return {INDEX: Evidence(**index | changes).to_bytes()} | parts


def zipped(parts):
    file = io.BytesIO()
    archive.write(file, parts.items())
    file.seek(0)
    file.name = "evidence.zip"
    return file
