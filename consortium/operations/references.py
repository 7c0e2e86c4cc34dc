"""The stored files that the database refers to: a backup needs them, and none is ever garbage.

Rows are read as plain values from any state of the migrations, as a backup may precede `migrate`.
"""

import json
from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.apps.registry import Apps
from django.core.exceptions import FieldError

from consortium.core import blobs
from consortium.results.signing import bundles

# The tables that refer to a task, beside the motions that name one by its digest.
_TASK_TABLES = ("suites.SuiteTask", "runs.Run", "governance.Pilot")
_EVIDENCE = ("report", "adapter")


def _values(registry: Apps, table: str, *columns: str) -> Iterator[Any]:
    try:
        rows = registry.get_model(table)._base_manager.order_by("-pk")
        return rows.values_list(*columns, flat=len(columns) == 1).iterator()
    except (LookupError, FieldError):
        return iter(())


def _motions(registry: Apps) -> Iterator[tuple[int, dict[str, Any]]]:
    yield from _values(registry, "governance.Proposal", "pk", "motion")
    yield from _values(registry, "governance.EarlierText", "proposal", "motion")


def tasks(registry: Apps = apps) -> dict[str, dict[str, Any]]:
    """The record of each task that a version, a run or any text of a proposal names, by digest."""
    numbers = {task for table in _TASK_TABLES for task in _values(registry, table, "task")}
    digests = {
        motion[side]["task_digest"]
        for _, motion in _motions(registry)
        for side in motion.keys() & {"entering", "leaving"}
    }
    every = _values(registry, "suites.Task", "pk", "digest", "record")
    return {digest: record for pk, digest, record in every if pk in numbers or digest in digests}


def files(registry: Apps = apps) -> dict[str, str]:
    """What each file is to the consortium, by its name in the storage."""
    return {blobs.name_of(digest): role for digest, role in _digests(registry) if digest}


def _digests(registry: Apps) -> Iterator[tuple[str | None, str]]:
    """Where a file has several roles, the most telling comes last."""
    for result, manifest in _values(registry, "results.Disclosure", "result", "manifest"):
        for task in json.loads(bytes(manifest))["tasks"]:
            for run in (*task["runs"], *task.get("peak", {}).get("runs", ())):
                for part in (*_EVIDENCE, "commitments"):
                    yield run.get(part), f"evidence of result {result}"
    for run, *digests in _values(registry, "runs.Run", "pk", "questions", *_EVIDENCE):
        for part, digest in zip(("questions", *_EVIDENCE), digests, strict=True):
            yield digest, f"the {part} of run {run}"
    for run, digest in _values(registry, "runs.Grading", "run", "commitments"):
        yield digest, f"the commitments of run {run}"
    for result, runs in _values(registry, "launches.SelfRun", "pk", "runs"):
        for run in (each for its in runs.values() for each in its):
            yield from ((run.get(part), f"evidence of self-run {result}") for part in _EVIDENCE)
    for upload, named in _values(registry, "suites.Upload", "pk", "files"):
        yield from ((digest, f"{name} of upload {upload}") for name, digest in named.items())
    for proposal, motion in _motions(registry):
        for name, digest in motion.get("entering", {}).get("uploads", {}).items():
            yield digest, f"{name} of proposal {proposal}"
    for record in tasks(registry).values():
        for split, digest in record["snapshots"].items():
            yield digest, f"the {split} snapshot of task {record['definition']['name']}"


def present_bundles() -> set[str]:
    """These are kept if they are there, but can always be made again."""
    signed = (
        _values(apps, table, "signature") for table in ("results.Disclosure", "launches.SelfRun")
    )
    return {bundles.stored_name(each) for signatures in signed for each in signatures if each}
