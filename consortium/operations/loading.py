"""Loading a consortium's first suite version from its definition. Votes make the later ones."""

from collections.abc import Callable, Sequence
from pathlib import Path

from consortium.core import blobs
from consortium.core.lock import global_lock
from consortium.governance import fingerprinting, next_version, secrecy
from consortium.operations import demo_tasks
from consortium.runs.hub import intake
from consortium.runs.hub.model_names import parse_name
from consortium.runs.submissions import submitting
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.protocol import Protocol
from consortium.spec.suite import SuiteDefinition
from consortium.spec.task import TaskDefinition
from consortium.suites import rows, store, versions
from consortium.suites.models import SuiteVersion
from consortium.taskdata import fixtures, task_data
from consortium.taskdata.freezing import Frozen, freeze
from consortium.taskdata.row_keys import History


def load_suite(
    name_or_path: str | Path,
    *,
    data: Path | None = None,
    reference: str | None = None,
    any_size: bool = False,
    say: Callable[[str], object] = lambda line: None,
    **caps: int | None,
) -> SuiteVersion:
    """Freeze the tasks, release the version and queue its reference. Repeating it is harmless.

    `data` contains a folder for each task, and the `caps` are those of `freeze`. With lower caps,
    or with a folder in place of a Hub data set, the tasks are not those of the definition: they
    make a sample, under a slug of its own. With `any_size` and no caps, a sample that is already
    loaded will do, whatever its caps were.
    """
    beside = fixtures.locate("suite", name_or_path).parent
    definition = fixtures.load_suite(name_or_path)
    protocol = fixtures.load_protocol(definition.protocol, beside)
    tasks = [fixtures.load_task(name, beside) for name in definition.tasks]
    if sealed := [task.name for task in tasks if task.sealed]:
        raise Refusal(
            f"{sealed[0]} is sealed, and a sealed task needs a proposer to answer for it. "
            "Load the suite without it, and add it by vote."
        )
    capped = any(cap is not None for cap in caps.values())
    sample = capped or bool(data and any(task.hub for task in tasks))
    if sample:
        definition = _as_sample(definition)
    name = parse_name(reference or definition.reference_model)

    earlier = _earlier(definition.slug)
    if earlier and (any_size and not capped if sample else not data):
        # The commits that were resolved at the first load stand, wherever the Hub has moved since.
        _require_same(earlier, protocol, tasks, reference and name.id)
        say(f"{earlier} is already loaded, and keeps the items that it has.")
        return earlier
    model = intake.pin(name)
    fingerprinting.catch_up()
    frozen, history = [], History(rows.secret())
    for task in tasks:
        new = freeze(task, _data(task, data, sample, say), protocol, history=history, **caps)
        frozen.append(new)
        sizes = new.task.sizes
        say(f"{task.name}: {sizes.train} train, {sizes.validation} validation, {sizes.test} test")
        for note in new.notes:
            say(f"{task.name}: {note}")
        for content in new.snapshots.values():
            blobs.store(content)

    with global_lock():
        if earlier := _earlier(definition.slug):
            _require_same(earlier, protocol, tasks, model.hub_id, frozen)
            say(f"{earlier} is already loaded.")
            return earlier
        suite = SuiteVersion.objects.create(
            slug=definition.slug,
            title=definition.title,
            description=definition.description,
            is_demonstration=definition.demonstration,
            protocol=store.store_protocol(protocol),
            reference_id=model.hub_id,
            reference_revision=model.revision,
            floor=definition.floor,
            peak_rates=list(definition.peak_rates or ()),
        )
        stored = list(map(store.store_frozen, frozen))
        for each in stored:
            secrecy.check(each)
        versions.set_tasks(suite, stored)
        versions.release(suite)
        submitting.submit_references()
    say(f"Released {suite} as {suite.slug}, and queued its reference model, {model.hub_id}.")
    return suite


def _as_sample(definition: SuiteDefinition) -> SuiteDefinition:
    changes = {
        "slug": f"{definition.slug}-sample",
        "title": f"{definition.title} (sample)",
        "description": f"A sample of suite {definition.slug}, whose scores cannot be compared with "
        f"those of the whole. {definition.description}",
        "demonstration": True,
    }
    return definition.model_copy(update=changes)


def _earlier(slug: str) -> SuiteVersion | None:
    """The version of this slug, if it is loaded. Refuses a load that would bypass a vote."""
    if slug == next_version.DRAFT_SLUG:
        raise Refusal(f"The slug {slug} is kept for the version that votes are drafting.")
    if suite := SuiteVersion.objects.filter(slug=slug).first():
        return suite
    if real := SuiteVersion.objects.released().filter(is_demonstration=False).first():
        raise Conflict(
            f"This consortium has released {real}, so further versions are made by vote. "
            "To try another suite, load it into a database of its own."
        )
    return None


def _require_same(
    suite: SuiteVersion,
    protocol: Protocol,
    tasks: Sequence[TaskDefinition],
    reference: str | None,
    frozen: Sequence[Frozen] = (),
) -> None:
    loaded = [task.spec for task in suite.ordered_tasks()]
    differences = {
        "protocol": suite.protocol.digest != protocol.digest(),
        "tasks": [task.definition for task in loaded] != tasks,
        "items": any(a.snapshots != b.task.snapshots for a, b in zip(loaded, frozen, strict=False)),
        "reference model": reference and reference.lower() != suite.reference_id.lower(),
    }
    if differing := [name for name, differs in differences.items() if differs]:
        raise Conflict(
            f"A version with the slug {suite.slug} is already loaded, and differs in its "
            f"{' and '.join(differing)}. A released version never changes: use another slug."
        )


def _data(
    task: TaskDefinition, folder: Path | None, sample: bool, say: Callable[[str], object]
) -> task_data.TaskData:
    if folder is None:
        generated = task.name in demo_tasks.GENERATORS and task == fixtures.load_task(task.name)
        return demo_tasks.data(task.name) if generated else store.hub_data(task)
    return task_data.from_suite_folder(folder, task.name, sample, say)
