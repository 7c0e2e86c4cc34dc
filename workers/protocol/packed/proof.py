"""The fast path is used for a model only after it has given that model's own numbers.

No list of architectures is trusted for this. A recurrent layer, an attention bias or an unusual
output layer all show up the same way: as a difference, or as an error.
"""

import logging
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from workers.protocol import encoder_decoder, probes
from workers.protocol.budget import release_memory
from workers.protocol.encoding import Encoder, Passage
from workers.protocol.engine import Engine, Group
from workers.protocol.faults import is_out_of_memory
from workers.protocol.packed import layers
from workers.protocol.packed.decoding import Slots
from workers.protocol.packed.engine import Packed
from workers.protocol.plain import OneByOne, Plain
from workers.protocol.probes import SCORED, TOLERANCE
from workers.protocol.weights.widening import widened

log = logging.getLogger(__name__)


def choose_engine(
    model: Any,
    encoder: Encoder,
    longest: int,
    writes: bool,
    undo: ExitStack | None = None,
    proofs: dict[tuple[int, bool], float] | None = None,
) -> tuple[Engine, str]:
    """The engine for a job whose texts reach `longest` tokens, and its name for the report.

    Closing `undo` leaves the model as it was. `proofs` keeps the gap of each proof that the model
    has passed, by its length and whether it wrote, and spares a job one that reaches no further.
    """
    proofs = {} if proofs is None else proofs
    known = [gap for (reach, wrote), gap in proofs.items() if reach >= longest and wrote >= writes]
    engine: Engine
    if model.config.is_encoder_decoder:
        engine, path = encoder_decoder.EncoderDecoder(model), encoder_decoder.PATH
    else:
        try:
            gap = known[0] if known else _prove(model, _probe(encoder, longest), writes)
        except _Unproved as why:
            engine, path = _plain(model, encoder, longest, str(why))
        else:
            layers.install(model, ExitStack() if undo is None else undo)
            engine = Packed(model)
            path = f"packed: within {gap:.0e} of the model's own forward pass"
    if not known:
        probes.require_causal(engine, encoder, probes.made_up_texts(encoder, longest))
    if isinstance(engine, Packed):
        proofs[longest, writes] = gap
    return engine, path


class _Unproved(Exception):
    """Why the packed path cannot be taken."""


def _prove(model: Any, groups: list[Group], writes: bool) -> float:
    try:
        if (gap := _least_gap(model, groups, writes)) <= TOLERANCE:
            return gap
        why = f"the packed path differs from the model's own by {gap:.1e}"
    except Exception as error:
        log.debug("The packed path failed.", exc_info=True)
        why = f"this model cannot take the packed path ({type(error).__name__})"
        if is_out_of_memory(error):
            why = "there was too little memory to try the packed path"
    raise _Unproved(why)


def _plain(model: Any, encoder: Encoder, longest: int, why: str) -> tuple[Engine, str]:
    release_memory()
    engine = Plain(model)
    try:
        alone = probes.depends_on_neighbours(engine, encoder, longest)
    except (RuntimeError, MemoryError):
        log.debug("Could not show that a text is independent of its batch.", exc_info=True)
        alone = True
    if alone:
        engine, why = OneByOne(model), f"{why}; one text at a time, so that none affects another"
    log.warning("Taking the slower, plain path: %s.", why)
    return engine, f"plain: {why}"


def _least_gap(model: Any, groups: list[Group], writes: bool) -> float:
    """In bfloat16, rounding would hide a real difference. In float32 it can still pass for one, in
    a model with logits in the thousands. In float64 only the real one is left.
    """
    gap = _gap(model, groups, writes, torch.float32)
    return gap if gap <= TOLERANCE else _gap(model, groups, writes, torch.float64)


@torch.no_grad()
def _gap(model: Any, groups: list[Group], writes: bool, dtype: torch.dtype) -> float:
    """The largest difference between the two paths, with all arithmetic in `dtype`."""
    plain = Plain(model)
    with widened(model, dtype):
        expected = torch.cat([plain.log_probabilities([group]) for group in groups])
    with ExitStack() as undo:
        layers.install(model, undo)
        with widened(model, dtype):
            packed = Packed(model)
            found = [packed.log_probabilities(groups)]
            if writes:
                found.append(_token_by_token(packed, groups))
    return (torch.stack(found).cpu() - expected.cpu()).abs().max().item()


def _probe(encoder: Encoder, longest: int) -> list[Group]:
    """Texts that branch, and one as long as any of the job's, which brings out a window."""
    stem = [*encoder.opening, *probes.made_up_tokens(encoder, 2)]

    def passage(start: list[int], more: int) -> Passage:
        return Passage(start + probes.made_up_tokens(encoder, more, seed=more), SCORED)

    return [
        [passage(stem, SCORED), passage(stem, SCORED + 1)],
        [passage(stem, probes.job_length(encoder, longest) - len(stem))],
        [passage(encoder.opening, SCORED + 2)],
    ]


def _token_by_token(packed: Packed, groups: list[Group]) -> Tensor:
    """The same log-probabilities, reached as in writing: through stored keys and values."""
    texts = [passage.tokens for group in groups for passage in group]
    slots = Slots(packed.read, len(texts), room=max(map(len, texts)))
    hidden = [torch.cat([slots.admit([text[:-SCORED]]) for text in texts])]
    hidden += [slots.advance([text[place] for text in texts]) for place in range(-SCORED, -1)]
    targets = torch.tensor([token for text in texts for token in text[-SCORED:]])
    states = torch.stack(hidden, dim=1).flatten(0, 1)
    return packed.head.log_probabilities(states, torch.arange(len(states)), targets)
