"""What `evaluate` prints of its report."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any


def task(summary: dict[str, Any], out: Path) -> Iterator[str]:
    yield "{model} on {task}: {metric} over {test_items:,} test items".format_map(summary)
    yield "  direct   {direct_score:.4f}".format_map(summary)
    if curve := summary["curve"]:
        step = summary["chosen_step"]
        chosen = f"step {step} of {curve[-1]['step']}" if step else "the untrained model"
        yield f"  trained  {summary['score']:.4f}  ({chosen} did best on validation)"
    if "peak_rate" in summary:
        yield "  peak     {peak_score:.4f}  (at the rate {peak_rate:g})".format_map(summary)
    if "bits_per_byte" in summary:
        bits = "Bits per byte: {direct_bits_per_byte:.4f} direct, {bits_per_byte:.4f} in the end"
        yield f"Those are probabilities per byte. {bits}.".format_map(summary)
    if truncated := sum(summary["truncated"].values()):
        yield f"{truncated:,} items were too long and lost the start of their prompt."
    yield from _unspelled(summary["task"], summary["unspelled"])
    yield from _fallbacks(summary["environment"]["paths"].values())
    if layout := summary["environment"].get("layout"):
        yield f"Layout: {layout}."
    yield f"Wrote report.json and items.jsonl in {out}"


def suite(summary: dict[str, Any], out: Path) -> Iterator[str]:
    tasks, reference = summary["tasks"], summary.get("reference_scores")
    columns = {"direct": {name: each["direct_score"] for name, each in tasks.items()}}
    if summary["mode"] == "train":
        columns["trained"] = {name: each["score"] for name, each in tasks.items()}
    if peaks := {name: each["peak_score"] for name, each in tasks.items() if "peak_rate" in each}:
        columns["peak"] = peaks
    if reference:
        columns["reference"] = reference
    width = max(map(len, tasks))
    yield "{model} on suite {suite}, in {precision}".format_map(summary)
    yield f"  {'':<{width}}  {'items':>6}" + "".join(f"{heading:>11}" for heading in columns)
    for name, each in tasks.items():
        scores = "".join(f"{column[name]:>11.4f}" for column in columns.values())
        rate = f"  peak at {each['peak_rate']:g}" if peaks else ""
        yield f"  {name:<{width}}  {each['test_items']:>6,}{scores}{rate}"
    if sealed := summary.get("sealed_tasks"):
        yield f"Sealed, so left out: {', '.join(sealed)}."
    if reference:
        over, key = (" over the public tasks", "public_") if sealed else ("", "")
        peak = f", peak {summary[f'{key}peak_ratio']:.4f}" if peaks else ""
        yield f"Ratio to {summary['reference']}{over}: {summary[f'{key}ratio']:.4f}{peak}"
    elif summary["suite_digest"]:
        yield "There is no ratio yet: the site has still to finish its reference model."
    else:
        yield "A ratio needs the reference's scores: give --site, or --reference."
    for name, each in tasks.items():
        yield from _unspelled(name, each["unspelled"])
    yield from _fallbacks(path for each in tasks.values() for path in each["paths"].values())
    evidence = ", evidence.zip" if summary["suite_digest"] else ""
    yield f"Wrote report.json{evidence} and tasks/ in {out}"


def _unspelled(task: str, by_split: dict[str, dict[str, int]]) -> Iterator[str]:
    if (test := by_split["test"])["items"]:
        yield (
            f"The tokenizer cannot spell {test['items']:,} of the test items of {task}, by "
            f"{test['bytes']:,} bytes. That makes an item wrong, and costs a text bits."
        )
    if left_out := by_split.get("train", {}).get("items"):
        yield f"It changes {left_out:,} of the training items of {task}, so those were not learnt."


def _fallbacks(paths: Iterable[str]) -> list[str]:
    reasons = {path.removeprefix("plain: ") for path in paths if path.startswith("plain: ")}
    return [f"The slower, plain path was taken: {reason}." for reason in sorted(reasons)]
