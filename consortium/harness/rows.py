"""The harness's requests for a document, as a row of plain columns that gives the same ones."""

import os
from typing import Any

from consortium.spec.errors import Refusal
from consortium.spec.items import Item

Row = dict[str, Any]
Request = tuple[str, str]

# How a definition reads the rows of each kind.
READING: dict[str, dict[str, str]] = {
    "choice": {"choices": "choices", "answer": "answer", "answer_format": "index_from_0"},
    "cloze": {"choices": "choices", "answer": "answer", "answer_format": "index_from_0"},
    "generation": {"answer": "answers", "answer_format": "list"},
    "text": {},
}
_OTHER_JOIN = (
    "one space joins our prompt and answer, and here the harness has none. Set "
    '`target_delimiter: " "` in a YAML file that includes the task.'
)


class Unusable(Refusal):
    """One document makes no item."""


def kind_of(task: Any) -> str:
    if task.OUTPUT_TYPE == "multiple_choice":
        return "cloze" if task.multiple_input else "choice"
    return "generation" if task.OUTPUT_TYPE == "generate_until" else "text"


def rendered(task: Any, doc: Row) -> tuple[Row, list[Request]]:
    """The row, and for choices each context and continuation that the harness would score."""
    if (kind := kind_of(task)) == "text":
        return {"prompt": task.doc_to_target(doc)}, []
    context = task.fewshot_context(doc, num_fewshot=0, gen_prefix=task.doc_to_prefix(doc))
    if kind == "generation":
        return {"prompt": context, "answers": _answers(task, doc)}, []
    choices = task.doc_to_choice(doc)
    requests = [each.args for each in task.construct_requests(doc, context)][: len(choices)]
    gold = task.doc_to_text(doc) if kind == "cloze" else task.doc_to_target(doc)
    row = _cloze(requests) if kind == "cloze" else _choice(requests)
    return row | {"answer": _position(gold, choices)}, requests


def _answers(task: Any, doc: Row) -> list[str]:
    gold = task.doc_to_target(doc)
    if task.config.doc_to_choice is not None:
        gold = task.doc_to_choice(doc)[gold]
    return [str(answer) for answer in (gold if isinstance(gold, list) else [gold])]


def _position(gold: Any, choices: list[str]) -> int:
    if isinstance(gold, list):
        if len(gold) != 1:
            raise Unusable(f"it has {len(gold)} right choices, and an item of ours has one.")
        (gold,) = gold
    if isinstance(gold, str) and gold in choices:
        return choices.index(gold)
    if not isinstance(gold, int) or gold not in range(len(choices)):
        raise Unusable(f"its answer, {gold!r:.60}, names none of its {len(choices)} choices.")
    return int(gold)


def _choice(requests: list[Request]) -> Row:
    """One space joins our prompt and choice. The harness may have it at the end of its context."""
    prompt = requests[0][0] if requests else ""
    if not all(continuation.startswith(" ") for _, continuation in requests):
        prompt = prompt.removesuffix(" ")
    if not all("".join(each).startswith(f"{prompt} ") for each in requests):
        raise Unusable(_OTHER_JOIN)
    return {"prompt": prompt, "choices": ["".join(each)[len(prompt) + 1 :] for each in requests]}


def _cloze(requests: list[Request]) -> Row:
    contexts = [context for context, _ in requests]
    shared = os.path.commonprefix([context.rstrip()[:-1] for context in contexts])  # noqa: RUF071
    start = shared[: shared.rfind(" ") + 1]
    choices = [context[len(start) :] for context in contexts]
    return {"prompt": f"{start}___{requests[0][1]}", "choices": choices}


def require_same(item: Item, requests: list[Request]) -> None:
    """Both move the spaces at the end of a context to its continuation before they encode."""

    def as_encoded(pairs: list[Request]) -> list[Request]:
        return [(context.rstrip(), context + continuation) for context, continuation in pairs]

    if as_encoded(item.candidates()) != as_encoded(requests):
        raise Unusable(_OTHER_JOIN)
