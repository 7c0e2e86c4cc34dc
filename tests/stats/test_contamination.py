import pytest

from consortium.stats.contamination import surprises
from tests.support.score_tables import FOUNDING_TASKS, published_table


def model(ability):
    trained = {"a": ability, "b": ability + 0.1, "c": ability - 0.1}
    return trained, {task: score - 0.1 for task, score in trained.items()}


OTHERS = [model(0.3 + 0.05 * step) for step in range(8)]


def test_a_leak_is_flagged_on_its_own_task_and_a_strong_model_is_not():
    assert surprises(*model(0.8), OTHERS) == []
    trained, direct = model(0.5)
    (found,) = surprises(trained | {"b": 0.9}, direct | {"b": 0.9}, OTHERS)
    assert (found.task, found.predicted) == ("b", pytest.approx(0.5, abs=0.01))


def test_too_few_models_or_tasks_give_no_answer():
    assert surprises(*model(0.5), OTHERS[:7]) is None
    assert surprises({"a": 0.5}, {"a": 0.9}, OTHERS) is None


def test_models_that_all_score_alike_predict_nothing_of_a_stronger_one():
    assert surprises(*model(0.8), [model(0.3)] * 8) is None


def test_none_of_the_published_models_is_flagged():
    trained, direct = (
        published_table(f"harmony_{kind}", FOUNDING_TASKS).scores for kind in ("trained", "direct")
    )
    for name in trained:
        others = [(trained[other], direct[other]) for other in trained if other != name]
        assert surprises(trained[name], direct[name], others) == []
