"""Check a result's bundle, offline: its signature, every digest, and every score.

Anyone can sign a bundle with a key of their own. Give --key to learn who made this one.
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from consortium.spec.bundle import reading, signing
from consortium.spec.bundle.manifest import Manifest
from consortium.spec.errors import Refusal
from consortium.spec.terminal import printable
from consortium.stats import ratios

MOST_KEY_BYTES = 2**20
_FINGERPRINT = re.compile(r"(?:sha256:)?([0-9a-f]{64})", re.IGNORECASE)
_PEM = re.compile(rb"-----BEGIN PUBLIC KEY-----[^-]+-----END PUBLIC KEY-----")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE", help="from a result's page")
    parser.add_argument(
        "--key",
        action="append",
        default=[],
        metavar="FILE_OR_FINGERPRINT",
        help="a key that you trust, such as the site's /keys.pem; may be repeated",
    )
    parser.add_argument(
        "--opening", type=Path, metavar="FILE", help="its sealed items and answers, once opened"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    trusted = {fingerprint for key in arguments.key for fingerprint in _fingerprints(key)}
    try:
        with reading.opened(arguments.bundle, arguments.opening) as opened:
            manifest, fingerprint = opened.manifest, opened.fingerprint
            problems = [*opened.problems(), *_headline_problems(manifest)]
            sealed = [task.name for task in manifest.tasks if opened.still_sealed(task)]
    except Refusal as refusal:
        if arguments.json:
            print(json.dumps({"verified": False, "consistent": False, "problems": [str(refusal)]}))
        raise
    if trusted and fingerprint not in trusted:
        problems.append(f"key: {fingerprint} is not among the keys that you trust.")
    findings = {
        "verified": fingerprint in trusted and not problems,
        "consistent": not problems,
        "problems": problems,
        "key": fingerprint,
        "trusted": fingerprint in trusted,
        "result": manifest.result,
        "published": manifest.published_at is not None,
        "model": manifest.model.id,
        "revision": manifest.model.revision,
        "suite": manifest.suite.slug,
        "ratio": manifest.ratio,
        "peak_ratio": manifest.peak_ratio,
        "not_graded_again": sealed,
        "caveat": manifest.caveat,
    }
    if arguments.json:
        print(json.dumps(findings))
    else:
        print(*map(printable, _in_words(manifest, findings)), sep="\n")
    return 1 if problems else 0


def _fingerprints(key: str) -> list[str]:
    if typed := _FINGERPRINT.fullmatch(key.strip()):
        return [typed[1].lower()]
    try:
        with Path(key).open("rb") as file:
            blocks = _PEM.findall(file.read(MOST_KEY_BYTES))
    except OSError as error:
        raise Refusal(
            f"--key {key!r} is neither a fingerprint of 64 hexadecimal digits nor a file that "
            f"can be read ({error.strerror})."
        ) from error
    if not blocks:
        raise Refusal(f"{key} holds no public key in PEM form. Use the site's /keys.pem.")
    return [signing.fingerprint(signing.from_pem(block, key)) for block in blocks]


def _headline_problems(manifest: Manifest) -> Iterator[str]:
    """From the runs' scores, which the bundle has checked, up to the ratio."""
    for task in manifest.tasks:
        for field in ("score", "direct_score"):
            claimed = getattr(task, field)
            median = ratios.task_score(getattr(run, field) for run in task.runs)
            if claimed != median:
                what = field.replace("_", " ")
                yield f"{what} of {task.name}: {claimed} is claimed, but its runs give {median}."
        if peak := task.peak:
            chosen = [run for run in peak.runs if run.rate == peak.rate] or task.runs
            if peak.score != (median := ratios.task_score(run.score for run in chosen)):
                yield f"peak of {task.name}: {peak.score} is claimed, but its runs give {median}."
    reference = {task.name: task.reference_score for task in manifest.tasks}
    base = {task.name: task.score for task in manifest.tasks}
    peaks = {task.name: task.peak.score for task in manifest.tasks if task.peak}
    for what, stated, scores in (
        ("ratio", manifest.ratio, base),
        ("peak ratio", manifest.peak_ratio, peaks),
    ):
        if stated and stated != (ratio := ratios.ratio(scores, reference, manifest.suite.floor)):
            yield f"{what}: {stated} is claimed, but the scores give {ratio}."


def _in_words(manifest: Manifest, findings: dict[str, Any]) -> Iterator[str]:
    yield f"Result  {manifest.result} of {manifest.consortium}"
    yield f"Model   {manifest.model.id}@{manifest.model.revision}"
    yield f"Suite   {manifest.suite.title} ({manifest.suite.slug})"
    yield f"Key     {findings['key']}" + (" (trusted)" if findings["trusted"] else "")
    yield ""
    if findings["problems"]:
        yield "NOT VERIFIED"
        yield from (f"  {problem}" for problem in findings["problems"])
        return
    width = max(len(name) for name in ("task", *(task.name for task in manifest.tasks)))
    yield f"{'task':<{width}}  direct  trained  reference"
    for task in manifest.tasks:
        scores = f"{task.direct_score:6.4f}  {task.score:7.4f}  {task.reference_score:9.4f}"
        peak = f"  peak {task.peak.score:.4f} at {task.peak.rate:g}" if task.peak else ""
        seen = "  the submitter's bloc had seen its items" * bool(task.exposed)
        yield f"{task.name:<{width}}  {scores}{peak}{seen}"
    yield ""
    ratio = "Ratio over the public tasks" if manifest.suite.tasks else "Ratio"
    peak = f" Peak ratio {manifest.peak_ratio:.4f}." if manifest.peak_ratio else ""
    headline = f"{ratio} {manifest.ratio:.4f}.{peak}"
    if findings["verified"]:
        yield f"Verified: signature, digests and scores all hold. {headline}"
    else:
        yield f"Consistent: its digests and scores hold, and its own key signed it. {headline}"
        yield "NOT CHECKED: who made it. Anyone can sign a bundle with a key of their own."
        yield "Give --key the consortium's keys.pem, from a source that you trust."
    if sealed := findings["not_graded_again"]:
        yield f"Sealed, so taken as committed and not graded again: {', '.join(sealed)}."
        yield "Once they are opened, give --opening the file from the result's page."
    if manifest.caveat:
        yield f"This result is {manifest.caveat}: nothing here shows how its answers came about."
        yield f"For what became of it, see {manifest.site}/self-runs/{manifest.result}/"
    elif manifest.published_at:
        yield f"For later corrections or marks, see {manifest.site}/results/{manifest.result}/"
    else:
        yield "NOT PUBLISHED: this is a copy for reviewers, and no official result."
