"""Which of our ways to score is the one that a task of the harness has."""

from typing import Any

from consortium.spec.errors import Refusal
from consortium.spec.grading import Scoring

# Ours for each of the harness's kinds of output, the preferred one first.
METRICS = {
    "multiple_choice": ("acc_norm", "acc"),
    "generate_until": ("exact_match", "numeric_match"),
    "loglikelihood_rolling": ("bits_per_byte",),
}
_LAST_NUMBER = {
    "function": "regex",
    "group_select": -1,
    "regex_pattern": "(-?[$0-9.,]{2,})|(-?[0-9]+)",
}
# Each filter of ours: the harness's steps, then the patterns and the rest that it ignores.
_FILTERS: dict[str | None, tuple[list[dict[str, Any]], list[str], tuple[str, ...]]] = {
    "flexible-extract": ([_LAST_NUMBER], [",", r"\$", "(?s).*#### ", r"\.$"], ("case",)),
    "remove_whitespace": (
        [{"function": "remove_whitespace"}],
        [r"\b(?:The |the |An |A |The |a |an )"],
        ("case", "punctuation"),
    ),
    None: ([], [], ()),
}


def scoring_of(config: Any, wanted: str | None, notes: list[str]) -> Scoring:
    """What cannot be kept is refused, unless a metric of ours is `wanted` in its place."""
    if not (ours := METRICS.get(config.output_type)):
        raise Refusal(
            f"{config.task} asks whether greedy writing would give one text, a metric that we "
            "lack. Make it a generate_until task with exact_match, in a YAML file that includes it."
        )
    if wanted not in (None, *ours):
        raise Refusal(f"For {config.task}, --metric is {' or '.join(ours)}.")
    listed = {_name(each["metric"]): each for each in config.metric_list or ()}
    theirs = listed or {name: {} for name in ours if name != "numeric_match"}
    metric = wanted or next((name for name in ours if name in theirs), ours[-1])
    fields: dict[str, Any] = {"metric": metric}
    lost = ""
    if config.process_results:
        lost = "is graded by Python of its own"
    elif metric not in theirs:
        lost = f"is scored by {', '.join(theirs)}"
    elif theirs[metric].get("aggregation", "mean") not in ("mean", "bits_per_byte"):
        lost = "adds its items up in a way of its own"
    elif others := [name for name in theirs if name not in ours]:
        notes.append(f"Its metric is {metric}. We do not record {', '.join(others)}.")
    if config.output_type == "generate_until":
        fields["stop"] = _stops(config, notes)
        if (found := _filter(config, theirs.get("exact_match", {}), notes)) is None:
            lost = lost or "filters or compares its answers in a way that we lack"
        fields |= found or {}
    if lost and not wanted:
        raise Refusal(
            f"{config.task} {lost}, which cannot be kept. To take its prompts and score them our "
            f"way, give --metric {' or '.join(ours)}."
        )
    if lost:
        notes.append(f"In the harness it {lost}. Here it has {metric}, so scores will differ.")
    return Scoring.model_validate(fields)


def _name(metric: Any) -> str:
    return metric if isinstance(metric, str) else f"its own {metric.__name__}"


def _stops(config: Any, notes: list[str]) -> list[str]:
    settings = config.generation_kwargs
    if settings.get("do_sample") or settings.get("num_beams", 1) > 1 or config.repeats > 1:
        notes.append("The harness samples or searches for its answers. Here models write greedily.")
    if most := settings.get("max_gen_toks"):
        notes.append(f"It allows {most} new tokens. Here the protocol sets the limit.")
    until = settings["until"]
    return [until] if isinstance(until, str) else list(until)


def _filter(config: Any, options: dict[str, Any], notes: list[str]) -> dict[str, Any] | None:
    """The fields for the first of the task's filters that we have."""
    patterns = options.get("regexes_to_ignore") or []
    ignored = tuple(what for what in ("case", "punctuation") if options.get(f"ignore_{what}"))
    pipelines = {each["name"]: each["filter"] for each in config.filter_list or ()} or {"none": []}
    for name, pipeline in pipelines.items() if not options.get("ignore_numbers") else ():
        steps = [step for step in pipeline if step["function"] != "take_first"]
        for ours, (their_steps, *what_it_ignores) in _FILTERS.items():
            whole = [patterns, ignored] == what_it_ignores
            if steps != their_steps or (patterns and not whole):
                continue
            if others := [other for other in pipelines if other != name]:
                notes.append(f"Its filter is {name}. We do not record {', '.join(others)}.")
            if ours is None:
                notes.append("The harness counts a space around an answer as wrong. We trim it.")
            return {"answer_filter": ours, "ignore": None if whole else ignored}
    return None
