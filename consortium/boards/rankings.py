"""Keeping each board's stored ranking in step with its results, so that a request only reads."""

import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
from django.db.models import Count, Max, Q, QuerySet, Sum

from consortium.boards import summaries
from consortium.boards.models import Board, Summary
from consortium.boards.records import Basis, Diagnostics, Figures, PeakOrder, Place, Ranking
from consortium.members import retries
from consortium.results import visibility
from consortium.results.models import Result
from consortium.spec.records import canonical_json, digest_of
from consortium.stats import agreement, bootstrap, ratios
from consortium.stats.arrays import as_matrix
from consortium.stats.ranking import rank_ranges
from consortium.suites import exposure
from consortium.suites.models import SuiteVersion


def advance() -> None:
    """A step of the tick. While nothing has changed, it is two queries."""
    # Counted before the work is done: whatever changes meanwhile is caught by the next tick.
    tallies = Result.objects.values_list("suite", "suite__board__tally").annotate(
        Count("pk"),
        Count("published_at"),
        Count("unranked_at"),
        Max("unranked_at"),
        Count("mark"),
        Count("model__unavailable_since"),
        Max("model__unavailable_since"),
        Sum("model__parameters"),
        audited=Max("audit_state_at", filter=Q(published_at__isnull=False)),
    )
    seen, stale = exposure.by_version(), {}
    for suite_id, known, *counts in tallies:
        if suite_id in seen:
            counts.append(digest_of(canonical_json(seen[suite_id]))[:12])
        if (tally := " ".join(map(str, counts))) != known:
            stale[suite_id] = tally
    suites = SuiteVersion.objects.filter(pk__in=stale)
    retries.each("Drawing up a board", suites, lambda suite: _refresh(suite, stale[suite.pk]))


def _refresh(suite: SuiteVersion, tally: str) -> None:
    first = {
        "slug": suite.slug,
        "title": suite.title,
        "basis": _basis(suite).to_json(),
        "standings": Ranking().to_json(),
    }
    board = Board.objects.get_or_create(suite=suite, defaults=first)[0]

    def summarise(result: Result) -> None:
        Summary.objects.bulk_create([summaries.of_result(board, result)], ignore_conflicts=True)

    new = suite.results.filter(summary=None).select_related("model")
    retries.each("Working out a result's figures", new, summarise)
    # The board goes on without a result that is put off, and this tally brings us back to it.
    if lacking := new.count():
        tally += f" less {lacking}"
    if tally != board.tally:
        _follow_parameters(board)
        rebuild(board, board.summaries.filter(result__in=visibility.ranked(suite)), tally)


def _follow_parameters(board: Board) -> None:
    """A model's parameters may be counted again after its result."""
    counts = board.summaries.values_list("pk", "figures__parameters", "result__model__parameters")
    for pk, shown, counted in counts:
        if shown != counted:
            summary = Summary.objects.get(pk=pk)
            summary.figures["parameters"] = counted
            summary.save(update_fields=["figures"])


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


def rebuild(board: Board, ranked: QuerySet[Summary], tally: str = "") -> None:
    """Store the ranking of these summaries, unless another tick has got there first."""
    rows = list(ranked.order_by("key").values_list("key", "figures", "replicates"))
    ranking = work_out(Basis.model_validate(board.basis), rows)
    Board.objects.filter(pk=board.pk, stamp=board.stamp).update(
        standings=ranking.to_json(), stamp=uuid.uuid4().hex, tally=tally
    )


def work_out(basis: Basis, rows: Sequence[tuple[str, Any, Any]]) -> Ranking:
    """From each summary's key, figures and replicates."""
    models = [Figures.model_validate(figures) for _, figures, _ in rows]
    replicates = [bootstrap.unpack(stored) for _, _, stored in rows if stored is not None]
    values = [model.ratio for model in models]
    trained = as_matrix((model.scores for model in models), basis.tasks)
    direct = as_matrix(filter(None, (model.direct_scores for model in models)), basis.tasks)

    absent, ranged = [None] * len(rows), 0 < len(replicates) == len(rows)
    columns = zip(
        rows,
        ratios.ranks(values),
        rank_ranges(values, replicates) if ranged else [(None, None)] * len(rows),
        agreement.first_component(trained) or absent,
        agreement.normalised_average(trained) or absent,
        strict=True,
    )
    return Ranking(
        places={
            row[0]: Place(rank, best, worst, pc1, average)
            for row, rank, (best, worst), pc1, average in columns
        },
        diagnostics=Diagnostics(
            trained=agreement.agreement(trained),
            direct=agreement.agreement(direct),
            spread_shares=agreement.spread_shares(trained, basis.floor),
            peak=_peak_order(models),
        ),
    )


def _peak_order(models: Sequence[Figures]) -> PeakOrder | None:
    pairs = [(model.ratio, model.peak_ratio) for model in models if model.peak_ratio]
    if len(pairs) < 2:
        return None
    base, peak = zip(*pairs, strict=True)
    moved = sum(a != b for a, b in zip(ratios.ranks(base), ratios.ranks(peak), strict=True))
    tau = agreement.kendall_tau(np.array(base), np.array(peak))
    return PeakOrder(models=len(pairs), moved=moved, tau=tau)
