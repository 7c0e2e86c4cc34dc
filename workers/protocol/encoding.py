"""Text to tokens and back, by the rules of lm-evaluation-harness wherever it has one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from consortium.spec.items import Item, Question
from workers.protocol.faults import ModelFault

Tokens = list[int]


@dataclass(frozen=True)
class Passage:
    """Tokens for a model to read, of which the last `scored` are to be predicted."""

    tokens: Tokens
    scored: int = 0
    truncated: bool = False


class Encoder:
    """A model's tokenizer, with its window, its number of embeddings and its end tokens."""

    def __init__(
        self, tokenizer: Any, window: int, embeddings: int, end_tokens: Sequence[int | None] = ()
    ) -> None:
        self.tokenizer = tokenizer
        self.embeddings = embeddings
        self.window = window
        ends = [token for token in (tokenizer.eos_token_id, *end_tokens) if token is not None]
        if not ends:
            raise ModelFault("Neither the tokenizer nor the configuration has an EOS token.")
        self.eos: int = ends[0]
        self.end_tokens = frozenset(ends)

        # Whatever the tokenizer puts before a text (its BOS) is kept. Whatever it puts after is
        # not, or an EOS would stand between a prompt and its answer.
        bare, dressed = self._bare("a"), tokenizer.encode("a")
        if "a" not in tokenizer.decode(bare, skip_special_tokens=True):
            raise ModelFault(
                "The tokenizer has no vocabulary: it encodes text as nothing, or as unknown. "
                "Is its class named rightly in tokenizer_config.json?"
            )
        self.opening: Tokens = dressed[: dressed.index(bare[0])]
        self.blank: int = self.eos if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        self._known([self.eos, self.blank, *self.opening])

    def encode(self, text: str) -> Tokens:
        tokens = self._bare(text)
        opened = tokens[: len(self.opening)] == self.opening
        return tokens if opened else self.opening + tokens

    def choices(self, question: Question) -> list[Passage]:
        """One passage per choice. The last token is never read, so it may overhang the window."""
        candidates = question.candidates()
        contexts = {context: self.encode(context.rstrip()) for context, _ in candidates}
        passages = []
        for context, continuation in candidates:
            # The two are encoded as one text and then split, as a tokenizer would meet them.
            before = contexts[context]
            answer = self.encode(context + continuation)[len(before) :]
            # Where a token spans the join and swallows the answer, it is encoded by itself.
            answer = answer or self._bare(continuation) or [self.eos]
            if len(answer) + max(len(self.opening), 1) > self.window + 1:
                raise ModelFault(
                    f"An answer of {len(answer)} tokens does not fit the model's window of "
                    f"{self.window}."
                )
            tokens = (before or [self.blank]) + answer
            kept = self._keep_end(tokens, self.window + 1)
            passages.append(Passage(kept, len(answer), truncated=len(kept) < len(tokens)))
        return passages

    def prompt(self, question: Question, room: int) -> Passage:
        """A prompt that leaves `room` tokens of the window to write in."""
        tokens = self.encode(question.prompt) or [self.blank]
        kept = self._keep_end(tokens, self.window - room)
        return Passage(kept, truncated=len(kept) < len(tokens))

    def example(self, item: Item, most: int) -> Passage:
        """Prompt, right answer and EOS, with every token but the first predicted."""
        tokens = [*(self.encode("".join(item.example())) or [self.blank]), self.eos]
        kept = self._keep_end(tokens, min(most, self.window))
        return Passage(kept, len(kept) - 1, truncated=len(kept) < len(tokens))

    def examples(self, item: Item, most: int) -> list[Passage]:
        """All that an item is trained as. Only a text makes more than one passage."""
        if not item.whole:
            return [self.example(item, most)]
        tokens = self._bare(item.prompt)
        return self._rolling([*tokens, self.eos], min(most, self.window) - 1)

    def windows(self, question: Question) -> list[Passage]:
        """A text in pieces that fit the window, in which each of its tokens is predicted once."""
        return self._rolling(self.encode(question.prompt) or [self.eos], self.window)

    def _rolling(self, tokens: Tokens, size: int) -> list[Passage]:
        """The last piece, which has fewer left to predict, reaches back to fill its window."""
        led, passages = [self.blank, *tokens], []
        for start in range(0, len(tokens), size):
            end = min(start + size, len(tokens))
            passages.append(Passage(led[max(end - size, 0) : end + 1], end - start))
        return passages

    def _bare(self, text: str) -> Tokens:
        return self._known(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _known(self, tokens: Tokens) -> Tokens:
        if max(tokens, default=0) >= self.embeddings:
            raise ModelFault("The tokenizer gives tokens that the model has no embedding for.")
        return tokens

    def _keep_end(self, tokens: Tokens, most: int) -> Tokens:
        """Drop the start of a text that is too long, but not its BOS."""
        excess = max(len(tokens) - most, 0)
        return tokens[: len(self.opening)] + tokens[len(self.opening) + excess :]


class Ending:
    """When a model has finished writing, and what it has then written."""

    def __init__(self, encoder: Encoder, stop: Collection[str], max_new_tokens: int) -> None:
        self.tokenizer = encoder.tokenizer
        self.end_tokens = encoder.end_tokens
        self.stop = [text for text in (*stop, self.tokenizer.decode([encoder.eos])) if text]
        fits = max_new_tokens + len(encoder.opening) < encoder.window
        self.most = max_new_tokens if fits else encoder.window // 2
        # A token holds at least a byte, so a stop string that has just appeared lies within these.
        self.recent = max((len(text.encode()) for text in self.stop), default=0) + 1

    def reached(self, written: Tokens) -> bool:
        if len(written) >= self.most or written[-1] in self.end_tokens:
            return True
        tail = self.tokenizer.decode(written[-self.recent :])
        return any(text in tail for text in self.stop)

    def text(self, written: Tokens) -> str:
        text = self.tokenizer.decode(written, skip_special_tokens=True)
        for stop in self.stop:
            text = text.partition(stop)[0]
        return text

    def gives(self, written: Tokens, text: str | None) -> bool:
        """Whether writing would end at the last of these tokens and no earlier, with this text."""
        ends = (count for count in range(1, len(written) + 1) if self.reached(written[:count]))
        return next(ends, None) == len(written) and self.text(written) == text
