"""A fast path is used for a model only after it has given that model's own numbers.

No list of architectures is trusted for this. A recurrent layer, an attention bias or an unusual
output layer all show up the same way: as a difference, or as an error.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from itertools import product
from typing import Any

import torch
from torch import Tensor

from workers.protocol import encoder_decoder, probes
from workers.protocol.budget import release_memory
from workers.protocol.encoding import Encoder, Passage
from workers.protocol.engine import Engine, Group
from workers.protocol.fast.engine import Fast
from workers.protocol.fast.packed.engine import Packed
from workers.protocol.fast.padded.engine import Padded
from workers.protocol.faults import is_out_of_memory, require_recoverable
from workers.protocol.plain import OneByOne, Plain
from workers.protocol.probes import SCORED, TOLERANCE
from workers.protocol.weights.widening import widened

log = logging.getLogger(__name__)

# No rounding in float32 moves a log-probability so far.
BEYOND_ROUNDING = 0.3


def choose_engine(
    model: Any,
    encoder: Encoder,
    longest: int,
    writes: bool,
    undo: ExitStack | None = None,
    proofs: dict[tuple[int, bool], float] | None = None,
) -> tuple[Engine, str]:
    """The engine for a job whose texts reach `longest` tokens, and its name for the report.

    Closing `undo` leaves the model as it was. `proofs` keeps the gap of each proof that the packed
    path has passed, by its length and whether it wrote. A job that reaches no further needs none.
    """
    proofs = {} if proofs is None else proofs
    known = [gap for (reach, wrote), gap in proofs.items() if reach >= longest and wrote >= writes]
    engine: Engine
    if model.config.is_encoder_decoder:
        engine, path = encoder_decoder.EncoderDecoder(model), encoder_decoder.PATH
    else:
        try:
            engine, gap = (
                (Packed(model), known[0]) if known else _prove(model, encoder, longest, writes)
            )
        except _Unproved as why:
            engine, path = _plain(model, encoder, longest, str(why))
        else:
            engine.install(ExitStack() if undo is None else undo)
            path = f"{engine.name}: within {gap:.0e} of the model's own forward pass"
    if not known:
        probes.require_causal(engine, encoder, probes.made_up_texts(encoder, longest))
    if isinstance(engine, Packed):
        proofs[longest, writes] = gap
    return engine, path


class _Unproved(Exception):
    """Why no fast path can be taken."""


def _fastest_first(model: Any, encoder: Encoder, writes: bool) -> Iterator[Fast]:
    yield Packed(model)
    for together, forks in product((True, False) if writes else (False,), (True, False)):
        yield Padded(model, encoder.window, forks=forks, writes=together)


@torch.no_grad()
def _prove(model: Any, encoder: Encoder, longest: int, writes: bool) -> tuple[Fast, float]:
    groups = _probe(encoder, longest)

    @cache
    def own(dtype: torch.dtype) -> Tensor:
        with widened(model, dtype):
            return torch.cat([Plain(model).log_probabilities([group]) for group in groups])

    for engine in _fastest_first(model, encoder, writes):
        try:
            # In bfloat16, rounding would hide a real difference. In float32 it can still pass for
            # one, in a model with logits in the thousands. In float64 only the real one is left.
            gap = _gap(engine, groups, writes, own, torch.float32)
            if TOLERANCE < gap < BEYOND_ROUNDING:
                gap = _gap(engine, groups, writes, own, torch.float64)
            if gap <= TOLERANCE:
                return engine, gap
            why = f"the fast paths differ from the model's own by {gap:.1e}"
        except Exception as error:
            require_recoverable(error)
            log.debug("The %s path failed.", engine.name, exc_info=True)
            if is_out_of_memory(error):
                why = "there was too little memory to try a fast path"
                break
            why = f"this model cannot take a fast path ({type(error).__name__})"
    raise _Unproved(why)


def _gap(
    engine: Fast,
    groups: list[Group],
    writes: bool,
    own: Callable[[torch.dtype], Tensor],
    dtype: torch.dtype,
) -> float:
    """The largest difference from the model's `own` numbers, with all arithmetic in `dtype`."""
    expected, gaps = own(dtype), []
    with ExitStack() as undo:
        engine.install(undo)
        undo.enter_context(widened(engine.model, dtype))
        for way in engine.ways():
            gaps.append(way.log_probabilities(groups) - expected)
            if writes and way.writes:
                # Each text gets room for the keys of the longest, so two must do.
                written = _token_by_token(way, [group[0] for group in groups[-2:]])
                gaps.append(written - expected[-len(written) :])
    return torch.cat(gaps).abs().max().item()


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


def _token_by_token(engine: Fast, passages: list[Passage]) -> Tensor:
    """Their log-probabilities, reached as in writing: through stored keys and states."""
    texts = [passage.tokens for passage in passages]
    states = torch.stack(engine.read_as_in_writing(texts, SCORED), dim=1).flatten(0, 1)
    targets = torch.tensor([token for text in texts for token in text[-SCORED:]])
    return engine.head.log_probabilities(states, None, targets)


def _plain(model: Any, encoder: Encoder, longest: int, why: str) -> tuple[Engine, str]:
    release_memory()
    engine = Plain(model)
    try:
        alone = probes.depends_on_neighbours(engine, encoder, longest)
    except (RuntimeError, MemoryError) as error:
        require_recoverable(error)
        log.debug("Could not show that a text is independent of its batch.", exc_info=True)
        alone = True
    if alone:
        engine, why = OneByOne(model), f"{why}; one text at a time, so that none affects another"
    log.warning("Taking the slower, plain path: %s.", why)
    return engine, f"plain: {why}"
