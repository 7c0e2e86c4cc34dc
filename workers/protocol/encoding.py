"""Text to tokens and back, by the rules of lm-evaluation-harness wherever it has one.

The tokenizer is part of the model under test, so all that it gives is held to the item's text.
"""

import unicodedata
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

from consortium.spec.items import Item, Question
from workers.protocol.faults import ModelFault
from workers.protocol.spelling import Spelling

Tokens = list[int]

# How many tokens a tokenizer may put before a text, or after it. GLM's puts two before.
MOST_MARKERS = 3
# With fewer, no prompt and answer would fit between those.
LEAST_WINDOW = 8


@dataclass(frozen=True)
class Passage:
    """Tokens for a model to read, of which the last `scored` are to be predicted.

    `unspelled` and `gaps` say how far they fail to spell the item, as in an `Output`.
    """

    tokens: Tokens
    scored: int = 0
    truncated: bool = False
    unspelled: int = 0
    gaps: int = 0


def space_to_the_answer(context: str, continuation: str) -> tuple[str, str]:
    start = context.rstrip()
    return start, context[len(start) :] + continuation


class Encoder:
    """A model's tokenizer, with its window, its number of embeddings and its end tokens."""

    def __init__(
        self, tokenizer: Any, window: int, embeddings: int, end_tokens: Sequence[int | None] = ()
    ) -> None:
        if window < LEAST_WINDOW:
            raise ModelFault(
                f"The model's window is {window}, and the protocol needs {LEAST_WINDOW} tokens."
            )
        self.tokenizer = tokenizer
        self.embeddings = embeddings
        self.window = window
        self.earlier = False
        self.spelling = Spelling(tokenizer, self._bare)

        # Whatever the tokenizer puts before a text (its BOS) is kept. Whatever it puts after is
        # not, or an EOS would stand between a prompt and its answer.
        bare, whole = self._bare("a"), tokenizer.encode("a")
        if self.spelling.left_out(bare, "a") != set() or bare[0] not in whole:
            raise ModelFault(
                "The tokenizer has no vocabulary that spells the text “a”. "
                "Is its class named rightly in tokenizer_config.json?"
            )
        start = whole.index(bare[0])
        self.opening = self._markers(whole[:start], "before")
        self.closing = self._markers(whole[start + len(bare) :], "after")

        # An ordinary token that ended a text would be a stop string of the vendor's own.
        ends = self._only_markers([tokenizer.eos_token_id, *end_tokens])
        if not ends:
            raise ModelFault(
                "Neither the tokenizer nor the configuration has an EOS token that is a marker, "
                "such as </s>, and no piece of ordinary text."
            )
        self.eos: int = ends[0]
        self.end_tokens = frozenset(ends)
        self.blank: int = self._only_markers([tokenizer.bos_token_id, self.eos])[0]
        self._known([self.eos, self.blank, *self.opening, *self.closing])

    def as_earlier(self) -> Self:
        """As procedures 1 and 2 encoded, to repeat a run of theirs. They checked no spelling."""
        earlier = copy(self)
        earlier.earlier = True
        return earlier

    def encode(self, text: str) -> Tokens:
        return self._with_markers(self._bare(text))

    def choices(self, question: Question) -> list[Passage]:
        """One passage per choice. The last token is never read, so it may overhang the window."""
        candidates = question.candidates()
        tokens_of = cache(self._bare)
        passages = []
        for choice, (context, continuation) in zip(question.choices or (), candidates, strict=True):
            start, rest = space_to_the_answer(context, continuation)
            before = tokens_of(start)
            answer = self._answer(before, start, rest)
            lost = self._unspelled(before, start, choice) + self._unspelled(answer, rest, choice)
            if not lost and not self.earlier:
                # Shown the question, a tokenizer could cut its wrong choices into unlikely tokens.
                # An honest one gives the same tokens after the question's last character alone.
                answer = self._answer(tokens_of(start[-1:]), start[-1:], rest)
                lost = self._unspelled(answer, rest, choice)
            passages.append(replace(self._choice(before, answer or [self.eos]), unspelled=lost))
        return passages

    def prompt(self, question: Question, room: int) -> Passage:
        """A prompt that leaves `room` tokens of the window to write in."""
        bare = self._bare(text := self._asked(question.prompt))
        tokens = self._with_markers(bare) or [self.blank]
        kept = self._keep_end(tokens, self.window - room)
        return Passage(kept, 0, len(kept) < len(tokens), self._unspelled(bare, text))

    def example(self, item: Item, most: int) -> Passage:
        """Prompt, right answer and EOS, with every token but the first predicted."""
        context, continuation = item.example()
        text = (self._asked(context) if item.written else context) + continuation
        bare, lost = self._trained(text)
        tokens = [*(self._with_markers(bare) or [self.blank]), self.eos]
        kept = self._keep_end(tokens, min(most, self.window))
        return Passage(kept, len(kept) - 1, len(kept) < len(tokens), lost)

    def examples(self, item: Item, most: int) -> list[Passage]:
        """All that an item is trained as. Only a text makes more than one passage."""
        if not item.whole:
            return [self.example(item, most)]
        bare, lost = self._trained(item.prompt)
        windows = self._rolling([*bare, self.eos], min(most, self.window) - 1)
        return [replace(each, unspelled=lost) for each in windows]

    def windows(self, question: Question) -> list[Passage]:
        """A text in pieces that fit the window, in which each of its tokens is predicted once."""
        bare = self._bare(question.prompt)
        if self.earlier:
            return self._rolling(self._with_markers(bare) or [self.eos], self.window)
        lost = self.spelling.bytes_lost(bare, question.prompt)
        gaps = lost and self.spelling.gaps(bare, question.prompt)
        windows = self._rolling(self._predicted(bare) or [self.eos], self.window)
        return [replace(each, unspelled=lost, gaps=gaps) for each in windows]

    def _with_markers(self, tokens: Tokens) -> Tokens:
        return tokens if tokens[: len(self.opening)] == self.opening else self.opening + tokens

    def _predicted(self, text: Tokens) -> Tokens:
        return text

    def _asked(self, prompt: str) -> str:
        """An answer brings its own space, and a model that has read one is at a loss."""
        return prompt if self.earlier else prompt.rstrip(" ")

    def _answer(self, before: Tokens, context: str, continuation: str) -> Tokens:
        """The two are encoded as one text and then split, as a tokenizer would meet them."""
        both = self._bare(context + continuation)
        answer = both[len(before) :]
        # Where a token spans the join and swallows some of the answer, it is encoded by itself.
        spans = both[: len(before)] != before and not self._unspelled(both, context + continuation)
        if not answer or (spans and self._unspelled(answer, continuation)):
            return self._bare(continuation)
        return answer

    def _choice(self, before: Tokens, answer: Tokens) -> Passage:
        if len(answer) + max(len(self.opening), 1) > self.window + 1:
            raise ModelFault(
                f"An answer of {len(answer)} tokens does not fit the model's window of "
                f"{self.window}."
            )
        tokens = (self._with_markers(before) or [self.blank]) + answer
        kept = self._keep_end(tokens, self.window + 1)
        return Passage(kept, len(answer), truncated=len(kept) < len(tokens))

    def _unspelled(self, tokens: Tokens, text: str, choice: str = "") -> int:
        """A text may lack characters that the tokenizer can never spell, but none of a choice's."""
        unknown = set() if self.earlier else self.spelling.left_out(tokens, text)
        if unknown is not None and unknown.isdisjoint(unicodedata.normalize("NFC", choice)):
            return 0
        return max(self.spelling.bytes_lost(tokens, text), 1)

    def _trained(self, text: str) -> tuple[Tokens, int]:
        """Tokens that spell something else would be training data of the vendor's own."""
        lost = self._unspelled(tokens := self._bare(text), text)
        return [] if lost else tokens, lost

    def _rolling(self, tokens: Tokens, size: int) -> list[Passage]:
        """The last piece, which has fewer left to predict, reaches back to fill its window."""
        lead = [self.blank] if self.earlier else self.opening or [self.blank]
        led, passages = [*lead, *tokens], []
        for start in range(0, len(led) - 1, size):
            end = min(start + size, len(led) - 1)
            scored = end - max(start, len(lead) - 1)
            passages.append(Passage(led[max(end - size, 0) : end + 1], scored))
        return passages

    def _bare(self, text: str) -> Tokens:
        """A text has no more tokens than bytes, but for a space that the tokenizer opens with."""
        tokens = self._known(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))
        if len(tokens) <= len(text):
            return tokens
        forms = text, unicodedata.normalize("NFKD", text)
        return tokens[: 1 + max(len(form.encode()) for form in forms)]

    def _known(self, tokens: Tokens) -> Tokens:
        if max(tokens, default=0) >= self.embeddings:
            raise ModelFault("The tokenizer gives tokens that the model has no embedding for.")
        return tokens

    def _only_markers(self, tokens: Sequence[int | None]) -> Tokens:
        return [token for token in tokens if token is not None and self.spelling.is_marker(token)]

    def _markers(self, tokens: Tokens, where: str) -> Tokens:
        if len(tokens) > MOST_MARKERS or self._only_markers(tokens) != tokens:
            start = self.spelling.of(tokens[:10]).decode(errors="replace")[:60]
            raise ModelFault(
                f"The tokenizer puts {len(tokens)} tokens of its own {where} every text "
                f"({start!r}). It may put up to {MOST_MARKERS} markers there, such as <s>."
            )
        return tokens

    def _keep_end(self, tokens: Tokens, most: int) -> Tokens:
        """Drop the start of a text that is too long, but not its BOS."""
        excess = max(len(tokens) - most, 0)
        return tokens[: len(self.opening)] + tokens[len(self.opening) + excess :]


class Ending:
    """When a model has finished writing, and what it has then written."""

    def __init__(self, encoder: Encoder, stop: Collection[str], max_new_tokens: int) -> None:
        self.spelling = encoder.spelling
        self.end_tokens = encoder.end_tokens
        eos = self.spelling.of([encoder.eos]).decode(errors="replace")
        self.stop = [text for text in (*stop, eos) if text]
        fits = max_new_tokens + len(encoder.opening) < encoder.window
        self.most = max_new_tokens if fits else encoder.window // 2
        # A token holds at least a byte, so a stop string that has just appeared lies within these.
        self.recent = max((len(text.encode()) for text in self.stop), default=0) + 1

    def reached(self, written: Tokens) -> bool:
        if len(written) >= self.most or written[-1] in self.end_tokens:
            return True
        tail = self.spelling.of(written[-self.recent :])
        if len(written) <= self.recent:  # The space that opens an answer stops nothing.
            tail = tail.removeprefix(b" ")
        return any(text.encode() in tail for text in self.stop)

    def text(self, written: Tokens) -> str:
        text = self.spelling.written(written)
        for stop in self.stop:
            text = text.partition(stop)[0]
        return text

    def gives(self, written: Tokens, text: str | None) -> bool:
        """Whether writing would end at the last of these tokens and no earlier, with this text."""
        ends = (count for count in range(1, len(written) + 1) if self.reached(written[:count]))
        return next(ends, None) == len(written) and self.text(written) == text
