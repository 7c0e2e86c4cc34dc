"""A GPU that computes nothing but does run out of memory: the meta device, with a count of bytes.

The protocol's own code runs on it, down its branches for CUDA. Values that are read from it are
made up, so that every proof passes. It knows nothing of the allocator's gaps or kernels' scratch.
"""

import sys
import weakref
from contextlib import ExitStack, contextmanager
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch.fx.experimental import _config as tracing
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import masking_utils

aten = torch.ops.aten
META = ["meta", "cpu"]
UNFUSED_ATTENTION = functional.scaled_dot_product_attention


class MetaCard(TorchDispatchMode):
    """`held` is the memory of the tensors that have been made on it, and `peak` the most so far.

    `reserved` is the most since the cache was emptied, and `pooled` is set aside for graphs.
    """

    def __init__(self, room):
        super().__init__()
        self.room, self.held, self.peak, self.reserved, self.pooled = room, 0, 0, 0, 0
        self._layouts = {}

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation.is_view:
            return operation(*args, **kwargs)
        arguments = _flat([*args, *kwargs.values()])
        given = _storages(arguments)
        if given and (read := _made_up(operation, args[0], kwargs)) is not None:
            return read
        if given:
            result = self._result(operation, args, kwargs, arguments)
        else:
            result = operation(*args, **kwargs)
        for storage in _storages(_flat([result])) - given:
            self._take(storage.nbytes())
            weakref.finalize(storage, self._take, -storage.nbytes())
        return result

    def _result(self, operation, args, kwargs, arguments):
        """torch works out a result's shape slowly, in Python, and every layer asks for the same."""
        key = operation, *kwargs, *map(_layout, arguments)
        if known := self._layouts.get(key):
            return known(args)
        result = operation(*args, **kwargs)
        if result is args[0]:
            self._layouts[key] = lambda args: args[0]
        elif torch.is_tensor(result) and not _storages([result]) & _storages(arguments):
            size, stride, dtype, device = _layout(result)
            self._layouts[key] = lambda _: torch.empty_strided(
                size, stride, dtype=dtype, device=device
            )
        return result

    def _take(self, size):
        if size > 0 and self.held + self.pooled + size > self.room:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size:,} bytes.")
        self.held += size
        self.reserved = max(self.reserved, self.held)
        self.peak = max(self.peak, self.held + self.pooled)

    def take_peak(self):
        peak, self.peak = self.peak, self.held
        return peak

    def empty_cache(self):
        self.reserved = self.held

    @contextmanager
    def record(self, graph, pool, _stream):
        self.empty_cache()
        before = self.held
        yield
        graph.pool, more = pool, max(self.reserved - before - pool.size, 0)
        pool.size, self.pooled = pool.size + more, self.pooled + more
        weakref.finalize(pool, lambda: setattr(self, "pooled", self.pooled - more))
        self.empty_cache()


class _Pool:
    size = 0


def _flat(values):
    return [
        each for value in values for each in (value if isinstance(value, list | tuple) else [value])
    ]


def _storages(values):
    return {each.untyped_storage() for each in values if torch.is_tensor(each) and each.is_meta}


def _layout(value):
    if torch.is_tensor(value):
        return value.shape, value.stride(), value.dtype, value.device
    return type(value), value


def _made_up(operation, source, kwargs):
    """Every number that is read is 0, and every token one that ends no text."""
    if operation in (aten.equal.default, aten.allclose.default):
        return True
    to_host = operation is aten._to_copy.default and kwargs.get("device") == torch.device("cpu")
    if not to_host and operation is not aten._local_scalar_dense.default:
        return None
    value = 2 if source.dtype == torch.long else 0
    values = torch.full(source.shape, value, dtype=kwargs.get("dtype") or source.dtype)
    return values if to_host else values.item()


class _FusedKernel(torch.autograd.Function):
    """It keeps its inputs, perhaps its result, and nothing from in between."""

    @staticmethod
    def forward(context, keeps_result, *inputs):
        result = inputs[0].new_empty(*inputs[0].shape[:-1], inputs[-1].shape[-1])
        context.save_for_backward(*inputs, result if keeps_result else None)
        return result

    @staticmethod
    def backward(context, _gradient):
        return None, *map(torch.empty_like, context.saved_tensors[:-1])


def _attention(query, key, value, *others, **options):
    # No fused kernel takes float64, or float32 with fewer keys than queries.
    grouped = options.get("enable_gqa") and query.dtype == torch.float32
    if grouped or query.dtype == torch.float64:
        return UNFUSED_ATTENTION(query, key, value, *others, **options)
    return _FusedKernel.apply(True, query, key, value)


def _variable_length(query, key, value, *_, **__):
    if query.dtype != torch.bfloat16:
        raise RuntimeError("FlashAttention only support fp16 and bf16 data type")
    return _FusedKernel.apply(True, query, key, value)


def _dropout(inputs, p=0.5, training=True, inplace=False):
    return torch.native_dropout(inputs, p, True)[0] if training and p else inputs


@contextmanager
def meta_card(room):
    """With so many bytes for new tensors. A model that is on the meta device already takes none."""
    card = MetaCard(room)
    cuda = {
        "empty_cache": card.empty_cache,
        "memory_reserved": lambda: card.reserved + card.pooled,
        "mem_get_info": lambda: (room - card.reserved - card.pooled, room),
        "get_per_process_memory_fraction": lambda: 1.0,
        "set_sync_debug_mode": lambda _: None,
        "Stream": count().__next__,
        "graph_pool_handle": _Pool,
        "CUDAGraph": lambda: SimpleNamespace(replay=lambda: None),
        "graph": card.record,
    }
    kernels = {
        "scaled_dot_product_attention": _attention,
        "rms_norm": lambda hidden, *_: _FusedKernel.apply(False, hidden),
        "dropout": _dropout,
    }
    with ExitStack() as undo:
        for change in (
            patch.multiple(torch.cuda, **cuda),
            patch.multiple(functional, **kernels),
            patch("torch.nn.attention.varlen.varlen_attn", _variable_length),
            patch.object(torch.Tensor, "is_cuda", property(lambda each: each.is_meta)),
            patch.object(torch.Tensor, "tolist", _to_list),
            patch("workers.protocol.weights.products.multiplies_into_float32", lambda _: True),
            # It reads the positions, to find one text.
            patch.object(masking_utils, "find_packed_sequence_indices", lambda _: None),
            patch("torch.optim.adam._device_dtype_check_for_fused", lambda *_: None),
            patch(
                "torch.utils._foreach_utils._get_foreach_kernels_supported_devices", lambda: META
            ),
            tracing.patch(meta_nonzero_assume_all_nonzero=True),
            *(patch.dict(table, meta=table["cuda"]) for table in _tables_by_device()),
            card,
        ):
            undo.enter_context(change)
        yield card


def _to_list(tensor):
    return torch._C.TensorBase.tolist(tensor.cpu())


def _tables_by_device():
    """The protocol's settings that differ between a processor and a GPU."""
    modules = [each for name, each in sys.modules.items() if name.startswith("workers.protocol.")]
    settings = (value for each in modules for name, value in vars(each).items() if name.isupper())
    return [value for value in settings if isinstance(value, dict) and "cuda" in value]
