"""Running a model in a wider precision than it is stored in, to see what is only rounding."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

NEXT_WIDER = {torch.bfloat16: torch.float32, torch.float32: torch.float64}
# These compute nothing, so a weight need not be copied for them.
VIEWS = {"__get__", "__getitem__", "__len__", "chunk", "dim", "numel", "size", "split", "transpose"}


@contextmanager
def widened(model: Any, dtype: torch.dtype) -> Iterator[None]:
    """All arithmetic is in `dtype`, and a weight is widened only while it is in use."""
    with ExitStack() as undo:
        if dtype != model.dtype:
            # The grouped product of a mixture has no float64, and would widen all experts at once.
            undo.callback(model.set_experts_implementation, model.get_experts_implementation())
            model.set_experts_implementation("eager")
            undo.enter_context(_Widening(dtype))
        yield


class _Widening(TorchFunctionMode):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype
        self.narrower = [each for each in NEXT_WIDER if each.itemsize < dtype.itemsize]

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in VIEWS:
            found = func(*args, **kwargs)
            return self._widen(found) if isinstance(found, torch.dtype) else found
        if name in ("float", "bfloat16"):
            return args[0].to(self.dtype)
        if name == "copy_":  # A buffer that is being updated must not give way to a copy of itself.
            return func(*args, **kwargs)
        if name != "embedding":
            args, kwargs = tree_map(self._widen, (args, kwargs))
        return self._widen(func(*args, **kwargs))

    def _widen(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.to(self.dtype) if value.dtype in self.narrower else value
        return self.dtype if isinstance(value, torch.dtype) and value in self.narrower else value
