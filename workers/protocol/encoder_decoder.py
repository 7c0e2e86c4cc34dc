"""Models such as T5, whose encoder reads the prompt and whose decoder predicts the answer.

A passage's scored tokens are the decoder's, and those before them the encoder's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from consortium.spec.items import Item, Question
from workers.protocol.budget import batches
from workers.protocol.encoding import Encoder, Ending, Passage, Tokens, space_to_the_answer
from workers.protocol.engine import Group
from workers.protocol.plain import Plain

PATH = "encoder-decoder: the model's own forward pass"


class PairEncoder(Encoder):
    """As in the harness, prompt and answer are encoded apart, and a prompt ends in EOS."""

    def prompt(self, question: Question, room: int) -> Passage:
        """The decoder has a window of its own, so the prompt leaves no room."""
        return super().prompt(question, room=0)

    def example(self, item: Item, most: int) -> Passage:
        """Only the answer and its EOS are predicted."""
        start, rest = space_to_the_answer(*item.example())
        (read, lost), (answer, more) = self._trained(start), self._trained(rest)
        passage = self._pair(read, [*answer, self.eos], min(most, self.window))
        return replace(passage, unspelled=lost + more)

    def _with_markers(self, tokens: Tokens) -> Tokens:
        return self.opening + tokens + self.closing

    def _predicted(self, text: Tokens) -> Tokens:
        return text + self.closing

    def _answer(self, before: Tokens, context: str, continuation: str) -> Tokens:
        """One that outruns the window loses its start, and so no longer spells its choice."""
        return self._bare(continuation)[-self.window :]

    def _choice(self, before: Tokens, answer: Tokens) -> Passage:
        return self._pair(before, answer, self.window)

    def _pair(self, before: Tokens, answer: Tokens, most: int) -> Passage:
        read = self._with_markers(before) or [self.blank]
        too_long = max(len(read), len(answer)) > most
        return Passage(read[-most:] + answer[-most:], min(len(answer), most), too_long)


class EncoderDecoder(Plain):
    def _predictions(self, groups: Sequence[Group]) -> Iterator[tuple[Tensor, Tensor]]:
        passages = [passage for group in groups for passage in group]
        # An item's choices share one reading of their prompt. Under dropout each needs its own.
        keys = [
            (tuple(each.tokens[: -each.scored]), number * self.model.training)
            for number, each in enumerate(passages)
        ]
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        prompts, mask = self._padded([list(tokens) for tokens, _ in places])
        hidden = self.model.get_encoder()(input_ids=prompts, attention_mask=mask).last_hidden_state
        own = torch.tensor([places[key] for key in keys], device=mask.device)
        labels, _ = self._padded([each.tokens[-each.scored :] for each in passages])
        logits = self.model(
            encoder_outputs=(hidden[own.to(hidden.device)],),
            attention_mask=mask[own],
            decoder_input_ids=self.model.prepare_decoder_input_ids_from_labels(labels),
            use_cache=False,
        ).logits
        for row, targets, passage in zip(logits, labels.to(logits.device), passages, strict=True):
            predictions = row[: passage.scored].log_softmax(-1, dtype=torch.float32)
            yield predictions, predictions.gather(1, targets[: passage.scored, None]).squeeze(1)

    def generate(
        self, prompts: Sequence[Tokens], ending: Ending, budget: int
    ) -> Iterator[tuple[int, Tokens]]:
        for batch in batches([len(prompt) + ending.most for prompt in prompts], budget):
            inputs, mask = self._padded([prompts[index] for index in batch])
            # What the model gives back is the decoder's start token, and then what it wrote.
            yield from zip(batch, self._continue(inputs, mask, 1, ending), strict=True)

    def _padded(self, texts: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
        rows = list(map(torch.tensor, texts))
        mask = pad_sequence(list(map(torch.ones_like, rows)), batch_first=True)
        device = self.model.device
        return pad_sequence(rows, batch_first=True).to(device), mask.to(device)
