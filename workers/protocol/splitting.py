"""A model is split only by a plan that has given one process's numbers, forwards and backwards.

The whole model fits no one device, so its first layers stand for it: as many as hold one of each
kind. They are read from the model's own files, once whole and once by the plan, since a share can
be read wrongly as well as used wrongly.
"""

import gc
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from consortium.spec import protocol
from workers.protocol import group, loading, probes
from workers.protocol.budget import release_memory
from workers.protocol.encoding import Encoder
from workers.protocol.faults import CannotSplit, lies_with_the_machine
from workers.protocol.ranks import shards
from workers.protocol.ranks.plan import Plan, candidates
from workers.protocol.weights import targets
from workers.protocol.weights.adapter import Adapter

log = logging.getLogger(__name__)

TOKENS = 32
# Of a gradient's length. A sum that is missing or counted twice changes it by tenths.
GRADIENT_TOLERANCE = 1e-2
# A rank may hold so much of the layers beyond its equal share.
MOST_EXCESS = 0.25
ADAPTER = protocol.Adapter(rank=4, alpha=4, dropout=0)


@dataclass(frozen=True)
class Splitting:
    """A plan that has been proved, and what the report says of that."""

    plan: Plan
    proof: str

    def load(self, folder: Path, precision: str) -> tuple[Any, Encoder]:
        _forget_earlier_models()
        with _on_every_rank("loading it in shares"):
            return loading.load(folder, precision, plan=self.plan)


def choose_splitting(folder: Path) -> Splitting:
    with _on_every_rank("planning its shares"):
        empty = loading.without_weights(folder)
        plans, layers = candidates(empty, group.size()), _layers_of_every_kind(empty)
    if not plans:
        raise CannotSplit("transformers has no plan for splitting it")
    expected: list[Tensor] = []
    with _on_every_rank("running its first layers"):
        if group.leads():  # In main memory, where there is room for whole layers.
            expected = _numbers(*loading.load(folder, "float32", on_cpu=True, layers=layers))
    refusals = []
    for plan in plans:
        try:
            gap = _prove(folder, plan, layers, expected, _weights_in(empty, layers))
        except CannotSplit as error:
            log.info("A plan does not hold: %s.", error)
            refusals.append(str(error))
            continue
        proof = f"{plan.title}: within {gap:.0e} of one process, on {layers} of its layers"
        return Splitting(plan, proof)
    raise CannotSplit(refusals[0])


def _prove(folder: Path, plan: Plan, layers: int, expected: list[Tensor], weights: int) -> float:
    """The largest difference in a log-probability."""
    _forget_earlier_models()
    with _on_every_rank("loading its first layers in shares"):
        model, encoder = loading.load(folder, "float32", plan=plan, layers=layers)
    if _weights_in(model, layers) / weights > 1 / plan.ranks + MOST_EXCESS:
        raise CannotSplit(f"too few of its weights can be cut in {plan.ranks}")
    with _on_every_rank("running its first layers in shares"):
        found = _numbers(model, encoder)
        gaps = _gaps(expected, found) if group.leads() else None
    gap, gradient_gap = json.loads(group.gather(json.dumps(gaps))[0])
    if not gap <= probes.TOLERANCE:
        raise CannotSplit(f"in shares its log-probabilities differ by {gap:.0e}")
    if not gradient_gap <= GRADIENT_TOLERANCE:
        raise CannotSplit(f"in shares its gradients differ by {gradient_gap:.0%}")
    return float(gap)


def _forget_earlier_models() -> None:
    gc.collect()  # A cut layer and its forward refer to each other.
    release_memory()


@contextmanager
def _on_every_rank(doing: str) -> Iterator[None]:
    """What fails on any rank fails on all. Whether the model is at fault, one process must say."""
    failure = ""
    try:
        yield
    except Exception as error:
        if lies_with_the_machine(error):
            raise
        log.warning("Rank %d failed in %s: %r", group.rank(), doing, error)
        failure = f"{doing} failed ({type(error).__name__})"
    if failures := list(filter(None, group.gather(failure, after_reading=True))):
        raise CannotSplit(failures[0])


def _numbers(model: Any, encoder: Encoder) -> list[Tensor]:
    """Log-probabilities, and then their gradients: in the embeddings, and in an adapter."""
    adapter, draw = Adapter(model, ADAPTER, seed=0), torch.Generator().manual_seed(0)
    shards.adapt(model)
    for weight in adapter.parameters:  # A fresh adapter would change nothing.
        noise = torch.randn(weight.shape, generator=draw) / weight.shape[-1] ** 0.5
        weight.data.copy_(noise / 8)
    embedded: list[Tensor] = []

    def keep(_module: Any, _tokens: Any, embeddings: Tensor) -> Tensor:
        embedded.append(embeddings.requires_grad_())
        return embeddings.clone()

    model.get_input_embeddings().register_forward_hook(keep)
    tokens = torch.tensor([probes.made_up_tokens(encoder, TOKENS)], device=model.device)
    logits = model(tokens[:, :-1], use_cache=False).logits
    own = logits.log_softmax(-1).gather(2, tokens[:, 1:, None])
    own.sum().backward()
    shards.sum_gradients(shards.partial_parameters(model))
    gradients = (each.grad for each in (*embedded, *adapter.parameters) if each.grad is not None)
    return [each.cpu() for each in (own.detach(), *gradients)]


def _gaps(expected: list[Tensor], found: list[Tensor]) -> tuple[float, float]:
    differences = [a - b for a, b in zip(expected, found, strict=True)]
    sizes, errors = (torch.stack([x.norm() for x in each[1:]]) for each in (expected, differences))
    # A gradient that should be nothing, as that of a bias in the keys, is all rounding.
    relative = errors / sizes.clamp(min=1e-3 * sizes.max().item())
    return differences[0].abs().max().item(), relative.max().item()


def _layers_of_every_kind(model: Any) -> int:
    kinds = [
        tuple((name, weight.shape) for name, weight in layer.named_parameters())
        for layer in targets.layers(model)
    ]
    return 1 + max(map(kinds.index, kinds), default=0)


def _weights_in(model: Any, layers: int) -> int:
    first = list(targets.layers(model))[:layers]
    held = (weight for layer in first for weight in layer.parameters())
    return sum(shards.local(weight).numel() for weight in held)
