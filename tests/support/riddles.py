"""Numbered rows that can be told apart wherever they turn up, and tasks made of them."""

import csv
import io
import json
import re

from consortium.governance import motions
from consortium.suites import store
from consortium.suites.sealing import SERVER
from tests.support.factories import bearer

ABOUT = """\
name: {name}
title: {title}
description: Each has a number.
authors: The tests
licence: CC0-1.0
schedule: one_epoch
sealed: {sealed}
answer: right
"""
WORDINGS = {
    "plain": 'kind: choice\nprompt: "Q: {question}"\nchoices: ["{a}", "{b}"]',
    "longer": 'kind: choice\nprompt: "Solve {question} It is"\nchoices: ["{b}", "{a}"]',
    "lettered": 'kind: lettered\nprompt: "{question}\\n{lettered_choices}"\n'
    'choices: ["{a}", "{b}"]',
    "hinted": 'kind: choice\nprompt: "{hint} {question}"\nchoices: ["{a}", "{b}"]',
}


def definition(sealed=True, wording="plain", name="riddles", title="Riddles"):
    about = ABOUT.format(name=name, title=title, sealed=str(sealed).lower())
    return f"{about}{WORDINGS[wording]}\nscoring: {{metric: acc}}"


def rows(numbers):
    return [
        {"question": f"Riddle {n}?", "hint": "Think.", "a": "this", "b": "that"}
        | {"right": ("this", "that")[n % 2]}
        for n in numbers
    ]


def as_jsonl(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def files(numbers, test=None, suffix="jsonl"):
    """One undivided file; or with `test`, a file to train on and one to test on."""
    parts = {"items": numbers} if test is None else {"train": numbers, "test": test}
    write = {"jsonl": as_jsonl, "csv": as_csv}[suffix]
    return {f"{name}.{suffix}": write(rows(each)) for name, each in parts.items()}


def task_of(proposal):
    proposal.refresh_from_db()
    return motions.of(proposal).entering.task


def numbers_in(text):
    return set(map(int, re.findall(r"Riddle (\d+)\?", text)))


def split(task, name):
    return numbers_in(" ".join(item.prompt for item in store.items(task, name, SERVER)))


def splits(task):
    return {name: split(task, name) for name in ("train", "validation", "test")}


def read(client, delegate, task, *names):
    """The numbers that the site gives this delegate from these splits."""
    found, headers = set(), bearer(delegate)
    for name in names:
        answer = client.get(f"/api/v1/snapshots/{task.record['snapshots'][name]}", headers=headers)
        found |= numbers_in(answer.getvalue().decode())
    return found
