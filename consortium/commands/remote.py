"""Check, preview, submit and watch a model on a consortium's site, and fetch its result.

The environment gives CONSORTIUM_URL and CONSORTIUM_TOKEN. Exit status: 0 done, 1 refused or
cancelled, 2 wrong usage, 3 the model failed, 4 the site or its workers failed, 5 timed out,
6 the ratio is under --min-ratio, 7 the result was withdrawn, barred or marked non-compliant.
"""

import argparse
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from enum import IntEnum
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tqdm import tqdm

from consortium.commands import remote_text
from consortium.commands.remote_site import RemoteSite
from consortium.console.earlier_files import move_aside
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.terminal import printable


class Exit(IntEnum):
    DONE = 0
    REFUSED = 1
    MODEL_FAILED = 3
    SITE_FAILED = 4
    TIMED_OUT = 5
    TOO_LOW = 6
    DOES_NOT_STAND = 7


ENDED = ("failed", "refused", "cancelled")

# An action's answer for --json, the same for a person, and the exit status.
Outcome = tuple[dict[str, Any], str, Exit]
Action = Callable[[RemoteSite, argparse.Namespace], Outcome]


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(act: Action, *subjects: str) -> Callable[..., object]:
        name = act.__name__.removesuffix("_own")
        child = actions.add_parser(name, help=act.__doc__, description=act.__doc__)
        child.set_defaults(act=act, min_ratio=None, bundle=None, timeout=None)
        for subject in subjects:
            child.add_argument(subject)
        child.add_argument("--url", default=os.environ.get("CONSORTIUM_URL", ""))
        child.add_argument("--json", action="store_true", help="print one JSON object")
        return child.add_argument

    checking, previewing = (action(act, "model") for act in (check, preview))
    submitting = action(submit)
    submitting("model", nargs="?", help="a Hub id; with --evidence, the name to list it under")
    submitting("--evidence", type=Path, metavar="FILE", help="the evidence.zip of your own run")
    for add in (checking, submitting):
        add("--peak", action="store_true", help="also run it at the version's peak rates")
    checking("--hold", action="store_true", help="as for a result that you will hold")
    action(prove, "repository")
    action(review, "submission")
    releasing = action(release, "submission")
    releasing("--model", metavar="ID", help="its public name, if that is another")
    releasing("--at", metavar="TIME", help="such as 2030-01-31T09:00Z")
    amending = action(amend, "id")
    amending("--name", help="the name to list a self-run result under")
    action(withdraw, "id")
    for add in (submitting, releasing, amending):
        add("--hold", action="store_true", help="publish nothing until you give a time, or --now")
        add("--now", action="store_true", help="publish without waiting; it cannot be undone")
    carrying = action(carry, "result")
    watching, fetching = action(watch, "submission"), action(result, "result")
    for act in (logs, cancel, retry):
        action(act, "submission")
    listing = action(list_own)
    listing("--limit", type=int, default=100, metavar="N", help="the newest N")
    listing("--self-runs", action="store_true", help="your self-run results, listed or not")
    action(quota)
    for add in (checking, previewing, submitting):
        add("--revision", help="a branch, tag or commit (default: main)")
    for add in (checking, previewing, submitting, carrying):
        add("--suite", help="a suite version's slug (default: the newest open one)")
    for add in (submitting, amending):
        add("--trained-on-suite", default="", metavar="TEXT", help="declare any such training")
        add("--publish-after", metavar="TIME", help="such as 2030-01-31 or 2030-01-31T09:00Z")
    for add in (previewing, submitting, carrying):
        add("--watch", action="store_true", help="wait until it ends")
    for add in (previewing, submitting, carrying, watching):
        add("--timeout", type=float, metavar="SECONDS", help="stop watching; the runs go on")
        add("--interval", type=float, default=3, metavar="SECONDS", help="between looks")
    for add in (submitting, carrying, watching, fetching):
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


def _given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Only these are sent, so that the rest stays as it is."""
    return {name: value for name in names if (value := getattr(arguments, name))}


def _refuse_flags(arguments: argparse.Namespace, other: str, *names: str) -> None:
    if flags := _given(arguments, *names):
        raise Refusal(f"--{min(flags).replace('_', '-')} cannot go with {other}.")


def _is_submission(id: str) -> bool:
    """Its id is a UUID, and that of a self-run result has no hyphen."""
    return "-" in id


def check(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """say whether a model could run, and what it would cost"""
    named = {"suite": arguments.suite} if arguments.suite else {}
    named |= _given(arguments, "peak", "hold")
    found = site.post("/checks", model=arguments.model, revision=arguments.revision, **named)
    return found, remote_text.checked(found), Exit.DONE


def preview(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """ask for a private forecast of a model's ratio"""
    suite = arguments.suite or _newest_suite(site)
    seen = site.post("/previews", model=arguments.model, revision=arguments.revision, suite=suite)
    path = f"/previews/{seen['id']}"
    text = f"Preview {seen['id']}: {site.url}{path}/"
    if not (arguments.watch or arguments.timeout):
        return seen, text, Exit.DONE
    print(_inert(text), file=sys.stderr)
    for seen in _looks(site, path, arguments):
        if seen["state"] == "finished":
            return seen, remote_text.preview(seen), Exit.DONE
        if seen["state"] in ENDED:
            return seen, remote_text.ending("preview", seen), _blame(seen)
    return seen, "Timed out, but the preview goes on.", Exit.TIMED_OUT


def submit(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """submit a model; repeating this is harmless"""
    if arguments.evidence:
        return _send_evidence(site, arguments)
    if not arguments.model:
        raise Refusal("Name a model, or give --evidence.")
    _refuse_flags(arguments, "a model on the Hub, which the members review first", "now")
    receipt = site.post(
        "/submissions",
        model=arguments.model,
        revision=arguments.revision,
        suite=arguments.suite or _newest_suite(site),
        trained_on_suite=arguments.trained_on_suite,
        publish_after=arguments.publish_after,
        **_given(arguments, "hold", "peak"),
    )
    return _submitted(site, arguments, receipt)


def _send_evidence(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    _refuse_flags(arguments, "--evidence", "peak", "revision", "suite", "watch", "min_ratio")
    said = _given(arguments, "trained_on_suite", "publish_after", "now", "hold")
    found = site.upload("/self-runs", "evidence", arguments.evidence, name=arguments.model, **said)
    return _self_run(site, found)


def _self_run(site: RemoteSite, found: dict[str, Any]) -> Outcome:
    return found, f"{remote_text.self_run(found)}\n{site.url}/self-runs/{found['id']}/", Exit.DONE


def prove(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """prove that a repository's namespace on the Hub is yours"""
    found = site.post("/account/namespaces", repository=arguments.repository)
    return found, f"{found['name']} is proved to be yours.", Exit.DONE


def review(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """open the members' review of a held result, ahead of its release"""
    found = site.post(_path(arguments, "/review"))
    return found, remote_text.hold("The members will review it.", found["hold"]), Exit.DONE


def release(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """release a held result, now or at a time; or change only its name or its time"""
    asked = _given(arguments, "model", "at", "now", "hold")
    found = site.post(_path(arguments, "/release"), **asked)
    return found, remote_text.release(found), Exit.DONE


def amend(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """change the date or add to the declaration of a submission or a self-run result"""
    id = quote(arguments.id, safe="")
    said = _given(arguments, "trained_on_suite", "publish_after", "now", "name", "hold")
    if not _is_submission(id):
        return _self_run(site, site.post(f"/self-runs/{id}/amendments", **said))
    _refuse_flags(arguments, "a submission; see `release`", "name", "hold")
    found = site.post(f"/submissions/{id}/amendments", **said)
    return found, remote_text.amended(found), Exit.DONE


def withdraw(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """withdraw a submission's result, or a self-run result, before it is published"""
    id = quote(arguments.id, safe="")
    path = f"/self-runs/{id}"
    if _is_submission(id):
        if not (result_id := site.get(f"/submissions/{id}")["result_id"]):
            raise Refusal("It has no result to withdraw. To stop its runs, cancel it.")
        path = f"/results/{result_id}"
    return site.post(f"{path}/withdrawal"), "Withdrawn.", Exit.DONE


def carry(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """carry a published result's model over to a newer suite version"""
    path = f"/results/{quote(arguments.result, safe='')}/carry-over"
    receipt = site.post(path, suite=arguments.suite or _newest_suite(site))
    return _submitted(site, arguments, receipt)


def _submitted(site: RemoteSite, arguments: argparse.Namespace, receipt: dict[str, Any]) -> Outcome:
    arguments.submission = receipt["id"]
    text = f"Submission {receipt['id']}: {site.url}/submissions/{receipt['id']}/"
    if receipt.get("held"):
        text += f"\nIt is held until `consortium remote release {receipt['id']} --now`, or --at."
    if waiting := receipt.get("waiting_because"):
        text += f"\n{waiting}"
    if notice := receipt.get("notice"):
        text += f"\nThis commit had been submitted already. {notice}"
    if not (arguments.watch or arguments.min_ratio or arguments.timeout):
        return receipt, text, Exit.DONE
    print(_inert(text), file=sys.stderr)
    return watch(site, arguments)


def _newest_suite(site: RemoteSite) -> str:
    for suite in site.get("/suites")["items"]:
        if suite["open"]:
            return suite["slug"]
    raise Refusal("No suite version is open for submissions.")


def _looks(site: RemoteSite, path: str, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """What is at this path, again and again until the time is up."""
    deadline = time.monotonic() + (arguments.timeout or math.inf)
    while True:
        yield site.get(path)
        if time.monotonic() >= deadline:
            return
        time.sleep(max(0.1, arguments.interval))


def _blame(seen: dict[str, Any]) -> Exit:
    faults = {"model": Exit.MODEL_FAILED, "infrastructure": Exit.SITE_FAILED}
    return faults.get(seen["fault"], Exit.REFUSED)


def watch(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """follow a submission to its end"""
    with tqdm(total=1, bar_format="{percentage:3.0f}%|{bar:30}| {desc}", disable=None) as bar:
        for seen in _looks(site, _path(arguments), arguments):
            bar.n, doing = seen["progress"], remote_text.doing(seen)
            bar.set_description_str(_inert(doing))
            if seen["result_id"] or seen["state"] in ENDED:
                break
        else:
            return seen, f"Timed out, but the submission goes on: {doing}", Exit.TIMED_OUT
    if seen["result_id"]:
        arguments.result = seen["result_id"]
        return result(site, arguments)
    return seen, remote_text.ending("submission", seen), _blame(seen)


def result(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """fetch a result"""
    path = f"/results/{quote(arguments.result, safe='')}"
    found = site.get(path)
    if arguments.bundle:
        try:
            content = site.request("GET", f"{path}/bundle").content
            move_aside(arguments.bundle)
            arguments.bundle.write_bytes(content)
        except OSError as error:
            raise Refusal(f"Cannot write {arguments.bundle}: {error.strerror}.") from error
    text = f"{remote_text.result(found)}\n{site.url}{path}/"
    # Merely fetching a result that no longer stands is no failure.
    is_gate = arguments.act is not result or arguments.min_ratio
    if is_gate and not found["status"]["stands"]:
        return found, text, Exit.DOES_NOT_STAND
    if arguments.min_ratio and found["ratio"] < arguments.min_ratio:
        return found, f"{text}\nThe ratio is under {arguments.min_ratio:g}.", Exit.TOO_LOW
    return found, text, Exit.DONE


def list_own(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """list your organisation's submissions, newest first"""
    if arguments.self_runs:
        found = site.get(f"/self-runs?own=true&limit={arguments.limit}")
        return found, remote_text.self_runs(found), Exit.DONE
    found = site.get(f"/submissions?limit={arguments.limit}")
    return found, remote_text.submissions(found), Exit.DONE


def quota(site: RemoteSite, arguments: argparse.Namespace) -> Outcome:
    """show what each recent submission costs, and why"""
    found = site.get("/quota")
    return found, remote_text.ledger(found), Exit.DONE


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
