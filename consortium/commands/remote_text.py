"""A site's answers in words."""

from datetime import datetime, timedelta
from typing import Any

from consortium.core import times

Answer = dict[str, Any]
DOUBTS = {"unchecked": "No other worker has checked it.", "disputed": "Another worker disputes it."}


def checked(model: Answer) -> str:
    text = "{model} at {revision} can run: {architecture}, {parameters:,} parameters."
    lines = [text.format(**model)]
    if expected := model.get("expected"):
        cost = "On suite {suite} it needs {new_runs} new of {runs} runs, and costs {cost:.3g}"
        lines.append(f"{cost} of the {{quota_left:.3g}} submissions left.".format(**expected))
        if not expected["fits"]:
            lines.append("No worker that has joined can take it, so it would wait for one.")
        elif (seconds := expected["device_seconds"]) is None:
            lines.append("Device time is unknown until a device that fits has finished some run.")
        else:
            lines.append(f"Expected device time: {timedelta(seconds=round(seconds))}.")
            if expected["price"] is not None:
                lines.append(
                    "That costs the consortium about {price:,.2f} {currency}.".format(**expected)
                )
    return "\n".join(lines)


def doing(submission: Answer) -> str:
    running = [each for each in submission["runs"] if each["state"] == "running"]
    if running:
        return ", ".join(f"{each['task']}: {each['phase'] or 'starting'}" for each in running)
    place = f" (place {submission['place']})" if submission["place"] else ""
    return f"{submission['waiting_because'] or submission['state']}{place}"


def ending(what: str, seen: Answer) -> str:
    text = f"The {what} ended as {seen['state']}. {seen['cause'] or ''}".strip()
    if charge := seen.get("charge"):
        text += "\nIt costs {cost:.3g} of your quota. {reason}".format(**charge)
    return text


def result(found: Answer) -> str:
    lines = ["{model} on suite {suite}: ratio {ratio:.4f}".format(**found)]
    if peak := found.get("peak_ratio"):
        lines[0] += f", peak {peak:.4f}"
    lines += map(_task, found["tasks"])
    if seen := found.get("exposure"):
        lines.append(
            f"Its submitter's bloc has seen the sealed items of {', '.join(seen['tasks'])}."
        )
        if seen["ratio_without"]:
            lines[-1] += " Without them its ratio is {ratio_without:.4f}.".format(**seen)
    if doubt := DOUBTS.get(found["audit_state"]):
        lines.append(doubt)
    lines.append("{label}. {reason}".format(**found["status"]).strip())
    return "\n".join(lines)


def _task(task: Answer) -> str:
    peak = ", peak {peak_score:.4f} at {peak_rate:g}" if task.get("peak_rate") else ""
    return ("  {name}: {score:.4f} (direct {direct_score:.4f})" + peak).format(**task)


def self_run(found: Answer) -> str:
    return "\n".join([_claim(found), *map(_task, found["tasks"]), _listing(found)])


def self_runs(page: Answer) -> str:
    lines = [f"{each['id']}  {_claim(each)}. {_listing(each)}" for each in page["items"]]
    return _paged(lines, page) or "Your organisation has sent no self-run result."


def _claim(found: Answer) -> str:
    ratio = "ratio" if found["ratio"] else "ratio over the public tasks"
    return f"{{model}} on suite {{suite}}: {ratio} {{public_ratio:.4f}} ({{label}})".format(**found)


def _listing(found: Answer) -> str:
    if found["published_at"]:
        return f"It was listed on {_time(found['published_at'])}."
    if found["publish_after"]:
        return f"It is listed from {_time(found['publish_after'])}."
    return "Only you see it."


def _time(text: str) -> str:
    return times.in_words(datetime.fromisoformat(text))


def release(found: Answer) -> str:
    held = found["hold"]
    name = held and (held["public_name"] or found["model"]).removesuffix("@main")
    return hold(f"Its public name is {name}.", held)


def amended(found: Answer) -> str:
    declaration = found["trained_on_suite"] or "none"
    return f"Declaration: {declaration}\nPublication: {found['publication']}"


def hold(done: str, held: Answer | None) -> str:
    if held is None:
        return "It is published."
    return " ".join([done, *held["waiting_for"], held["cause"] or ""]).strip()


def preview(found: Answer) -> str:
    forecast = "too few published models for a forecast of the ratio"
    if made := found["forecast"]:
        forecast = "a ratio of about {ratio:.2f} ({low:.2f} to {high:.2f})".format(**made)
        forecast += ", outside the range of the published models" * made["extrapolated"]
    lines = [f"{found['model']} on suite {found['suite']}: {forecast}"]
    for task in found["tasks"]:
        line = "  {task}: about {score:.3f} before training ({low:.3f} to {high:.3f})"
        cautions = (caution.replace("_", " ") for caution in task["cautions"])
        lines.append(", ".join([line.format(**task), *cautions]))
    return "\n".join([*lines, "This is an estimate, not a result."])


def submissions(page: Answer) -> str:
    lines = []
    for each in page["items"]:
        line = f"{each['id']}  {each['created_at']:.10}  {_commit(each)} on {each['suite']}: "
        if status := each["result_status"]:
            line += f"{status['label']}, ratio {each['ratio']:.4f}"
            lines.append(f"{line}, result {each['result_id']}")
        else:
            state = "running" if each["running"] else each["state"]
            lines.append(line + ". ".join(filter(None, [state, each.get("waiting_because")])))
    return _paged(lines, page) or "Your organisation has submitted nothing yet."


def _commit(each: Answer) -> str:
    return f"{each['model']}@{each['revision'][:7]}" if each["revision"] else each["model"]


def _paged(lines: list[str], page: Answer) -> str:
    more = page["count"] - len(lines)
    return "\n".join([*lines, f"There are {more:,} earlier ones."] if more else lines)


def ledger(book: Answer) -> str:
    line = "{cost:>5.3g}  until {counts_until:.10}  {} on {suite}: {reason}"
    lines = [line.format(_commit(each), **each) for each in book["items"]]
    return "\n".join([*lines, "{left:.4g} of {quota} submissions left.".format(**book)])
