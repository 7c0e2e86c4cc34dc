"""Finding the suite that a person names: one to freeze from files, or a site's released version."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from consortium.spec.errors import Refusal
from consortium.spec.items import Item, read_snapshot
from consortium.spec.protocol import Protocol
from consortium.spec.records import digest_of
from consortium.spec.task import SPLITS, FrozenTask
from consortium.spec.terminal import printable
from consortium.stats.ratios import DEFAULT_FLOOR
from consortium.taskdata import fixtures, hub_data
from consortium.taskdata.checks import check_frozen
from consortium.taskdata.freezing import Frozen, freeze
from consortium.taskdata.task_data import from_suite_folder
from workers.evaluation.downloads import NotDelivered, download


@dataclass(frozen=True)
class Suite:
    """Only a released version has a `digest`, and scores for its reference once that has run.

    Its `sealed` tasks are left out of `tasks` and of those scores.
    """

    slug: str
    protocol: Protocol
    tasks: list[Frozen]
    reference: str | None = None
    reference_scores: dict[str, float] | None = None
    floor: float = DEFAULT_FLOOR
    digest: str | None = None
    peak_rates: tuple[float, ...] = ()
    sealed: tuple[str, ...] = ()


def from_files(
    name: str,
    protocol: Protocol | None,
    data: Path | None,
    say: Callable[[str], object],
    *,
    direct: bool = False,
    **caps: Any,
) -> Suite:
    """The same items as `consortium found` freezes from the same folders and caps."""
    beside, definition = fixtures.locate("suite", name).parent, fixtures.load_suite(name)
    protocol = protocol or fixtures.load_protocol(definition.protocol, beside)
    tasks = [fixtures.load_task(task, beside) for task in definition.tasks]
    sample = any(caps.values()) or any(task.hub for task in tasks)
    frozen = []
    for task in tasks:
        files = (
            from_suite_folder(data, task.name, sample and not direct, say)
            if data
            else hub_data.from_hub(task)
        )
        frozen.append(freeze(task, files, protocol, direct=direct, **caps))
        for warning in check_frozen(frozen[-1]).warnings:
            say(f"{task.name}: {printable(warning)}")
    return Suite(
        definition.slug,
        protocol,
        frozen,
        definition.reference_model,
        floor=definition.floor,
        peak_rates=definition.peak_rates or (),
    )


def from_site(site: str, slug: str) -> Suite:
    if not site.startswith(("https://", "http://")):
        raise Refusal(f"--site must start with https:// or http://, not {site!r}.")
    try:
        version = _version(site, slug)
        basis = version["basis"] or {}
        listed = [json.loads(download(site, f"tasks/{t['digest']}")) for t in version["tasks"]]
        sealed = tuple(each["name"] for each in listed if each["is_sealed"])
        if len(sealed) == len(listed):
            raise Refusal(f"Every task of {slug} is sealed, so only the consortium can run it.")
        reference = basis.get("reference_scores") or {}
        return Suite(
            slug,
            Protocol.model_validate(version["protocol"]),
            [_task(site, each) for each in listed if each["name"] not in sealed],
            basis.get("reference"),
            {name: score for name, score in reference.items() if name not in sealed} or None,
            basis.get("floor", DEFAULT_FLOOR),
            version["digest"],
            tuple(version["peak_rates"]),
            sealed,
        )
    except (ValueError, KeyError, TypeError) as error:
        raise Refusal(f"{site} is no consortium's site, or runs another release.") from error


def _version(site: str, slug: str) -> dict[str, Any]:
    try:
        version = json.loads(download(site, f"suites/{quote(slug, safe='')}"))
        if not version["imported"]:
            return version
    except NotDelivered as error:
        if error.answer != 404:
            raise
    listed = json.loads(download(site, "suites"))["items"]
    slugs = ", ".join(each["slug"] for each in listed if not each["imported"]) or "none"
    raise Refusal(f"{site} has released no version {slug!r}. It has: {printable(slugs)}.")


def _task(site: str, listed: dict[str, Any]) -> Frozen:
    task, digest = FrozenTask.model_validate(listed["record"]), listed["digest"]
    named = task.snapshots.model_dump().values()
    snapshots = {each: download(site, f"snapshots/{each}") for each in named}
    if task.digest() != digest or any(digest_of(snapshots[each]) != each for each in named):
        raise Refusal(f"{site} sent a task {task.definition.name} that does not fit its digests.")
    digests = (getattr(task.snapshots, split) for split in SPLITS)
    train, validation, test = (tuple(read_snapshot(snapshots[d], Item, d)) for d in digests)
    return Frozen(task, snapshots, train, validation, test)
