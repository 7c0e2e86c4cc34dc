"""Suite versions that follow one another, and models whose scores rise with one ability."""

from consortium.calibration import links
from consortium.calibration.models import Panel
from consortium.runs.models import Purpose, Run
from tests.support import factories

ABILITIES = (0.4, 0.5, 0.6, 0.7, 0.8)
HARDNESS = {"a": 0.8, "b": 1.0, "c": 1.3, "d": 1.6, "e": 1.9}


def model_of(ability):
    return factories.make_model(f"acme/ability-{ability}")


def ability_of(model):
    return float(model.hub_id.rpartition("-")[2])


def abilities(panel):
    return sorted(map(ability_of, panel.members.all()))


def skills(ability):
    return {task: ability**hardness for task, hardness in HARDNESS.items()}


def version(slug, tasks, previous=None, **options):
    """A released version of the named tasks, whose reference has an ability of 0.3."""
    tasks = [factories.make_task(name, test=100) for name in tasks]
    options |= {"reference": model_of(0.3), "reference_skill": skills(0.3), "previous": previous}
    return factories.make_suite(slug, tasks, **options)


def rank(suite, ability):
    direct = skills(ability - 0.1)
    return factories.publish(suite, model_of(ability), skills(ability), direct)


def first_version(ranked=ABILITIES):
    suite = version("1.0", "abc")
    # Strongest first, as each new leader costs an audit.
    for ability in reversed(ranked):
        rank(suite, ability)
    return suite


def queued_panel_runs():
    return Run.objects.filter(purpose=Purpose.PANEL, state=Run.State.QUEUED)


def run_panels(scores=skills):
    """Name what panels are due, finish their runs and freeze their links. Gives the last panel."""
    links.advance()
    for run in queued_panel_runs():
        factories.finish_run(run, scores(ability_of(run.model)), 0.2)
    links.advance()
    return Panel.objects.latest("pk")
