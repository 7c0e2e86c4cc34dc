"""Keeping each board's stored standings in step with its results, so that a request only reads."""

import uuid

from django.db.models import Count, Max, QuerySet

from consortium.boards import summaries
from consortium.boards.models import Board, Summary
from consortium.boards.records import Basis, Diagnostics, Figures, Place, Standings
from consortium.results import visibility
from consortium.results.models import Result
from consortium.stats import agreement, bootstrap, ratios
from consortium.stats.arrays import as_matrix
from consortium.stats.ranking import rank_ranges
from consortium.suites.models import SuiteVersion


def advance() -> None:
    """A step of the tick. While nothing has changed, it is one query."""
    # Counted before the work is done: whatever changes meanwhile is caught by the next tick.
    tallies = Result.objects.values_list("suite", "suite__board__tally").annotate(
        Count("pk"),
        Count("published_at"),
        Count("unranked_at"),
        Max("unranked_at"),
        Count("model__unavailable_since"),
        Max("model__unavailable_since"),
    )
    for suite_id, known, *counts in tallies:
        if (tally := " ".join(map(str, counts))) != known:
            _refresh(SuiteVersion.objects.get(pk=suite_id), tally)


def _refresh(suite: SuiteVersion, tally: str) -> None:
    first = {
        "slug": suite.slug,
        "title": suite.title,
        "basis": _basis(suite).to_json(),
        "standings": Standings().to_json(),
    }
    board = Board.objects.get_or_create(suite=suite, defaults=first)[0]
    for result in suite.results.filter(summary=None).select_related("model"):
        Summary.objects.bulk_create([summaries.of_result(board, result)], ignore_conflicts=True)
    draw_up(board, board.summaries.filter(result__in=visibility.ranked(suite)), tally)


def _basis(suite: SuiteVersion) -> Basis:
    definitions = [task.spec.definition for task in suite.ordered_tasks()]
    return Basis(
        tasks=tuple(definition.name for definition in definitions),
        reference=suite.reference_id,
        reference_scores=suite.reference.scores,
        human_scores={each.name: each.human.score for each in definitions if each.human},
        floor=suite.floor,
        seeds=len(suite.protocol.spec.seeds),
    )


def draw_up(board: Board, ranked: QuerySet[Summary], tally: str = "") -> None:
    """Store the standings of these summaries, unless another tick has got there first."""
    basis = Basis.model_validate(board.basis)
    rows = list(ranked.order_by("key").values_list("key", "figures", "replicates"))
    models = [Figures.model_validate(figures) for _, figures, _ in rows]
    replicates = [bootstrap.unpack(stored) for _, _, stored in rows if stored is not None]
    values = [model.ratio for model in models]
    trained = as_matrix((model.scores for model in models), basis.tasks)
    direct = as_matrix(filter(None, (model.direct_scores for model in models)), basis.tasks)

    absent = [None] * len(rows)
    columns = zip(
        rows,
        ratios.ranks(values),
        rank_ranges(values, replicates) if replicates else [(None, None)] * len(rows),
        agreement.first_component(trained) or absent,
        agreement.normalised_average(trained) or absent,
        strict=True,
    )
    standings = Standings(
        places={
            row[0]: Place(rank, best, worst, pc1, average)
            for row, rank, (best, worst), pc1, average in columns
        },
        diagnostics=Diagnostics(
            trained=agreement.agreement(trained),
            direct=agreement.agreement(direct),
            spread_shares=agreement.spread_shares(trained, basis.floor),
        ),
    )
    Board.objects.filter(pk=board.pk, stamp=board.stamp).update(
        standings=standings.to_json(), stamp=uuid.uuid4().hex, tally=tally
    )
