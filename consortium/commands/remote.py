"""Check, submit and watch a model on a consortium's site, and fetch its result.

The environment gives CONSORTIUM_URL and CONSORTIUM_TOKEN. Exit status: 0 done, 1 refused or
cancelled, 2 wrong usage, 3 the model failed, 4 the site or its workers failed, 5 timed out,
6 the ratio is under --min-ratio.
"""

import argparse
import json
import math
import os
import sys
import time
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tqdm import tqdm

from consortium.commands.remote_site import RemoteSite
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.terminal import printable


class Exit(IntEnum):
    DONE = 0
    REFUSED = 1
    MODEL_FAILED = 3
    SITE_FAILED = 4
    TIMED_OUT = 5
    TOO_LOW = 6


# An action's answer for --json, the same for a person, and the exit status.
Outcome = tuple[dict[str, Any], str, Exit]
Action = Callable[[RemoteSite, argparse.Namespace], Outcome]


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(act: Action, subject: str) -> Callable[..., object]:
        child = actions.add_parser(act.__name__, help=act.__doc__, description=act.__doc__)
        child.set_defaults(act=act, min_ratio=None, bundle=None, timeout=None)
        child.add_argument(subject)
        child.add_argument("--url", default=os.environ.get("CONSORTIUM_URL", ""))
        child.add_argument("--json", action="store_true", help="print one JSON object")
        return child.add_argument

    checking, submitting = action(check, "model"), action(submit, "model")
    watching, fetching = action(watch, "submission"), action(result, "result")
    for act in (logs, cancel, retry):
        action(act, "submission")
    for add in (checking, submitting):
        add("--revision", help="a branch, tag or commit (default: main)")
    submitting("--suite", help="a suite version's slug (default: the newest open one)")
    submitting("--trained-on-suite", default="", metavar="TEXT", help="declare any such training")
    submitting("--publish-after", metavar="TIME", help="such as 2030-01-31T09:00Z")
    submitting("--watch", action="store_true", help="wait for the result")
    for add in (submitting, watching):
        add("--timeout", type=float, metavar="SECONDS", help="stop watching; the runs go on")
        add("--interval", type=float, default=3, metavar="SECONDS", help="between looks")
    for add in (submitting, watching, fetching):
        add("--min-ratio", type=float, metavar="RATIO", help="exit with 6 if the ratio is lower")
    fetching("--bundle", type=Path, metavar="FILE", help="save the signed bundle here")


def run(arguments: argparse.Namespace) -> int:
    token = os.environ.get("CONSORTIUM_TOKEN", "").strip()
    patient = arguments.act is watch or getattr(arguments, "watch", False)
    try:
        answer, text, status = arguments.act(
            RemoteSite(arguments.url, token, patient=patient), arguments
        )
    except Refusal as refusal:
        status = Exit.SITE_FAILED if isinstance(refusal, Unavailable) else Exit.REFUSED
        answer, text = {"error": {"code": refusal.code, "message": str(refusal)}}, str(refusal)
    if arguments.json:
        print(json.dumps(answer))
    if status or not arguments.json:
        print(_inert(text), file=sys.stderr if status else sys.stdout)
    return status


def _inert(text: str) -> str:
    """Logs and causes quote strangers' files, which must not steer a terminal."""
    return "\n".join(map(printable, text.split("\n")))


def _path(arguments: argparse.Namespace, ending: str = "") -> str:
    return f"/submissions/{quote(arguments.submission, safe='')}{ending}"


def check(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """say whether a model could run, at no cost"""
    found = site.post("/checks", model=arguments.model, revision=arguments.revision)
    text = "{model} at {revision} can run: {architecture}, {parameters:,} parameters."
    return found, text.format(**found), Exit.DONE


def submit(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """submit a model; repeating this is harmless"""
    receipt = site.post(
        "/submissions",
        model=arguments.model,
        revision=arguments.revision,
        suite=arguments.suite or _newest_suite(site),
        trained_on_suite=arguments.trained_on_suite,
        publish_after=arguments.publish_after,
    )
    arguments.submission = receipt["id"]
    text = f"Submission {receipt['id']}: {site.url}/submissions/{receipt['id']}/"
    if not (arguments.watch or arguments.min_ratio or arguments.timeout):
        return receipt, text, Exit.DONE
    print(_inert(text), file=sys.stderr)
    return watch(site, arguments)


def _newest_suite(site: RemoteSite) -> str:
    for suite in site.get("/suites")["items"]:
        if suite["open"]:
            return suite["slug"]
    raise Refusal("No suite version is open for submissions.")


def watch(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """follow a submission to its end"""
    deadline = time.monotonic() + (arguments.timeout or math.inf)
    with tqdm(total=1, bar_format="{percentage:3.0f}%|{bar:30}| {desc}", disable=None) as bar:
        while True:
            seen = site.get(_path(arguments))
            bar.n = seen["progress"]
            bar.set_description_str(_inert(_doing(seen)))
            if seen["result_id"] or seen["state"] in ("failed", "refused", "cancelled"):
                break
            if time.monotonic() >= deadline:
                return (
                    seen,
                    f"Timed out, but the submission goes on: {_doing(seen)}",
                    Exit.TIMED_OUT,
                )
            time.sleep(max(0.1, arguments.interval))
    if seen["result_id"]:
        arguments.result = seen["result_id"]
        return result(site, arguments)
    faults = {"model": Exit.MODEL_FAILED, "infrastructure": Exit.SITE_FAILED}
    text = f"The submission ended as {seen['state']}. {seen['cause'] or ''}".strip()
    return seen, text, faults.get(seen["fault"], Exit.REFUSED)


def _doing(submission: dict[str, Any]) -> str:
    running = [each for each in submission["runs"] if each["state"] == "running"]
    if running:
        return ", ".join(f"{each['task']}: {each['phase'] or 'starting'}" for each in running)
    place = f" (place {submission['place']})" if submission["place"] else ""
    return f"{submission['waiting_because'] or submission['state']}{place}"


def result(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """fetch a result"""
    path = f"/results/{quote(arguments.result, safe='')}"
    found = site.get(path)
    if arguments.bundle:
        try:
            arguments.bundle.write_bytes(site.request("GET", f"{path}/bundle").content)
        except OSError as error:
            raise Refusal(f"Cannot write {arguments.bundle}: {error.strerror}.") from error
    lines = [f"{found['model']} on suite {found['suite']}: ratio {found['ratio']:.4f}"]
    lines += [
        f"  {task['name']}: {task['score']:.4f} (direct {task['direct_score']:.4f})"
        for task in found["tasks"]
    ]
    lines.append(f"{site.url}{path}/")
    if arguments.min_ratio and found["ratio"] < arguments.min_ratio:
        lines.append(f"The ratio is under {arguments.min_ratio:g}.")
        return found, "\n".join(lines), Exit.TOO_LOW
    return found, "\n".join(lines), Exit.DONE


def logs(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """show the attempts at a submission's runs"""
    found = site.get(_path(arguments, "/logs"))
    parts = [
        f"== {each['task']}, attempt {each['number']}: {each['outcome'] or 'running'} "
        f"{each['cause'] or ''}\n{each['log']}"
        for each in reversed(found["items"])
    ]
    return found, "\n".join(parts) or "No run has started yet.", Exit.DONE


def cancel(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """stop a submission"""
    return site.post(_path(arguments, "/cancel")), "Cancelled.", Exit.DONE


def retry(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """queue a submission again after a fault of the consortium's"""
    return site.post(_path(arguments, "/retry")), "Queued again.", Exit.DONE
