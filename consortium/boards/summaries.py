"""Working out one model's figures and replicates. This is the only bootstrap on the server."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consortium.boards.models import Board, Summary
from consortium.boards.records import Basis, Figures
from consortium.results.models import Result
from consortium.runs.models import Grading
from consortium.spec.grading import Grades
from consortium.stats import bootstrap, ratios
from consortium.stats.ratios import Scores


def grades_by_task(gradings: Iterable[Grading]) -> dict[str, NDArray[np.bool_]]:
    """For each task's name, a row per seed and a column per item. Text tasks are left out."""
    return {
        task: np.stack([np.frombuffer(each.encode(), "S1") == b"1" for each in seeds])
        for task, seeds in _encoded(gradings, right_or_wrong=True).items()
    }


def _texts_by_task(gradings: Iterable[Grading]) -> dict[str, bootstrap.Texts]:
    found = {}
    for task, seeds in _encoded(gradings, right_or_wrong=False).items():
        grades = list(map(Grades.decode, seeds))
        found[task] = bootstrap.Texts(np.array([g.bits for g in grades]), np.array(grades[0].sizes))
    return found


def _encoded(gradings: Iterable[Grading], *, right_or_wrong: bool) -> dict[str, list[str]]:
    rows = defaultdict(list)
    for grading in sorted(gradings, key=lambda grading: grading.run.seed):
        if (task := grading.run.task).spec.definition.scoring.right_or_wrong == right_or_wrong:
            rows[task.name].append(grading.marks)
    return rows


def of_result(board: Board, result: Result) -> Summary:
    basis = Basis.model_validate(board.basis)
    gradings = list(result.base_gradings())
    digests = {grading.run.task.name: grading.run.task.digest for grading in gradings}
    replicates = bootstrap.replicates_from_items(
        {**grades_by_task(gradings), **_texts_by_task(gradings)},
        digests,
        basis.reference_scores,
        basis.floor,
    )
    summary = of_scores(
        board,
        result.pk,
        result.scores,
        result.direct_scores,
        replicates,
        model=result.model.hub_id,
        revision=result.model.revision,
        parameters=result.model.parameters,
        licence=result.model.licence or None,
        expanded_from=result.model.expanded_from or None,
        peak_ratio=result.peak_ratio,
    )
    summary.result = result
    return summary


def of_scores(
    board: Board,
    key: str,
    scores: Scores,
    direct_scores: Scores | None,
    replicates: bootstrap.Replicates | None,
    **facts: Any,
) -> Summary:
    """A summary that is yet to be saved. `facts` are the figures that describe the model."""
    basis = Basis.model_validate(board.basis)
    reference, floor = basis.reference_scores, basis.floor
    ratio = ratios.ratio(scores, reference, floor)
    found = {"ratio": ratio, "floored": ratios.floored_tasks(scores, floor), "scores": scores}
    if replicates is not None:
        interval = bootstrap.interval(replicates, ratio)
        found |= {"low": interval.low, "high": interval.high}
    if humans := ratios.human_ratio(scores, basis.human_scores, floor):
        found |= {"human_ratio": humans.ratio, "human_tasks": humans.tasks}
    if direct_scores:
        direct = ratios.ratio(direct_scores, reference, floor)
        found |= {"direct_scores": direct_scores, "direct_ratio": direct}
        found["gain"] = ratio / direct - 1
    if rest := ratios.without_outlier(scores, reference, floor):
        found |= {"outlier": rest.task, "without_outlier": rest.ratio}
    return Summary(
        board=board,
        key=key,
        figures=Figures.model_validate(facts | found).to_json(),
        replicates=None if replicates is None else bootstrap.pack(replicates),
    )
