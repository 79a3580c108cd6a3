"""How each library is called on a shape. A contender returns None for a shape that it cannot take.

FlashAttention-3 and FlashInfer take part if they are installed. `pip install fa3-fwd` gives the
former's forward pass, without windows. For the rest, build `hopper/` of flash-attention, in a
version that honours `deterministic`. On a paged shape it is given the same keys unpaged, which can
only help it, and so is cuDNN.
"""

import importlib
from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import Any

import torch
import wheelmill_attention as wa
from attention_shapes import Shape
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

Forward = Callable[[], Any]


def integers(values: Any) -> Tensor:
    return torch.tensor(list(values), dtype=torch.int32, device="cuda")


class Inputs:
    """Random tensors for a shape, with its sequences end to end."""

    def __init__(self, shape: Shape) -> None:
        def normal(lengths: tuple[int, ...], heads: int, dim: int, spread: float = 1) -> Tensor:
            x = torch.randn(sum(lengths), heads, dim, dtype=torch.bfloat16, device="cuda") * spread
            return x.to(torch.float8_e4m3fn) if shape.fp8 else x.requires_grad_(shape.backward)

        self.shape = shape
        self.q = normal(shape.queries, shape.heads, shape.dim, shape.spread)
        self.k = normal(shape.keys, shape.kv_heads, shape.dim)
        self.v = normal(shape.keys, shape.kv_heads, shape.value_dim)
        self.qv = normal(shape.queries, shape.heads, shape.value_dim) if shape.latent else None
        self.starts = [integers((0, *accumulate(x))) for x in (shape.queries, shape.keys)]
        self.longest = max(shape.queries), max(shape.keys)
        self.key_counts = integers(shape.keys)
        self.page_counts = [-(-length // shape.page) for length in shape.keys]

    def packed(self) -> tuple[Any, ...]:
        return self.q, self.k, self.v, *self.starts, *self.longest

    def batched(self) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v = (x.unflatten(0, (len(self.shape.keys), -1)) for x in (self.q, self.k, self.v))
        return q, k, v

    @cached_property
    def page_order(self) -> Tensor:
        return torch.randperm(sum(self.page_counts), dtype=torch.int32, device="cuda")

    @cached_property
    def block_table(self) -> Tensor:
        rows = list(self.page_order.split(self.page_counts))
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)

    @cached_property
    def pages(self) -> tuple[Tensor, Tensor]:
        size, total = self.shape.page, sum(self.shape.keys)
        sequence = torch.repeat_interleave(self.key_counts.long(), output_size=total)
        position = torch.arange(total, device="cuda") - self.starts[1][sequence]
        slots = self.block_table[sequence, position // size].long() * size + position % size

        def scatter(x: Tensor) -> Tensor:
            pages = x.new_zeros(sum(self.page_counts) * size, *x.shape[1:])
            pages.view(torch.int32)[slots] = x.view(torch.int32)
            return pages.unflatten(0, (-1, size))

        return scatter(self.k), scatter(self.v)


@cache
def optional(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def options_of(s: Shape) -> dict[str, Any]:
    return {
        "causal": s.causal,
        "window_size": (s.window, 0) if s.window >= 0 else (-1, -1),
        "softcap": s.softcap,
        "deterministic": s.deterministic,
    }


def ours(x: Inputs) -> Forward:
    s, options = x.shape, options_of(x.shape)
    if s.layout == "dense":
        return lambda: wa.flash_attn_func(*x.batched(), **options)
    if s.layout == "packed":
        return partial(wa.flash_attn_varlen_func, *x.packed(), **options)
    options |= {"block_table": x.block_table, "seqused_k": x.key_counts, "qv": x.qv}
    k, v = x.pages
    return lambda: wa.flash_attn_varlen_func(
        x.q, k, v, x.starts[0], None, x.longest[0], None, **options
    )


def whole_fa3() -> Any:
    """Our own stand-in has the same name, but no compiled module."""
    compiled = getattr(optional("flash_attn_3._C"), "__file__", "")
    return optional("flash_attn_interface") if compiled.endswith(".so") else None


def fa3(x: Inputs) -> Forward | None:
    s = x.shape
    library = whole_fa3() if s.backward or s.window >= 0 else optional("fa3_fwd_interface")
    if library is None:
        return None
    options = {**options_of(s), "qv": x.qv, "num_splits": 0 if s.layout == "paged" else 1}

    def forward() -> Tensor:
        if s.layout == "dense":
            result = library.flash_attn_func(*x.batched(), **options)
        else:
            result = library.flash_attn_varlen_func(*x.packed(), **options)
        return result[0] if isinstance(result, tuple) else result

    return forward


def cudnn(x: Inputs) -> Forward | None:
    s = x.shape
    # SDPA aligns a causal mask with the first key, which is the same only in these two cases.
    causal = s.causal and max(s.queries) > 1
    if s.fp8 or s.latent or s.softcap or s.window >= 0 or s.deterministic:
        return None
    if (causal and s.queries != s.keys) or not s.uniform:
        return None

    def forward() -> Tensor:
        q, k, v = (t.transpose(1, 2) for t in x.batched())
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return torch.nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=causal, enable_gqa=True
            ).transpose(1, 2)

    return forward


def fa2(x: Inputs) -> Forward | None:
    """torch's copy of FlashAttention-2."""
    s = x.shape
    if s.fp8 or s.softcap or s.dim != s.value_dim or s.layout == "paged":
        return None
    window = {"window_size_left": s.window, "window_size_right": 0} if s.window >= 0 else {}

    def forward() -> Tensor:
        inputs = x.packed() if s.layout == "packed" else (*x.batched(), None, None, *x.longest)
        return torch.ops.aten._flash_attention_forward(*inputs, 0.0, s.causal, False, **window)[0]

    return forward


def flashinfer(x: Inputs) -> Forward | None:
    """Its plan is made on the host, outside the time. Only three of its builds are used."""
    s = x.shape
    if s.layout != "paged" or s.fp8 or not (s.latent or s.dim == s.value_dim == 128):
        return None
    if (library := optional("flashinfer")) is None:
        return None
    workspace = torch.empty(512 << 20, dtype=torch.uint8, device="cuda")
    pages = x.starts[0], integers((0, *accumulate(x.page_counts))), x.page_order
    if s.latent:
        wrapper = library.mla.BatchMLAPagedAttentionWrapper(workspace, backend="fa3")
        sizes = s.heads, s.value_dim, s.dim, s.page
        scale = (s.dim + s.value_dim) ** -0.5
        wrapper.plan(*pages, x.key_counts, *sizes, s.causal, scale, x.q.dtype, x.k.dtype)
        return partial(wrapper.run, x.qv, x.q, x.pages[1][:, :, 0], x.pages[0][:, :, 0])
    # Its decode wrapper runs the first of these too. The second, for Hopper, does not split keys.
    backend = "fa2" if max(s.queries) * s.heads <= 128 * s.kv_heads else "fa3"
    wrapper = library.BatchPrefillWithPagedKVCacheWrapper(workspace, backend=backend)
    in_last_page = (x.key_counts - 1) % s.page + 1
    sizes = s.heads, s.kv_heads, s.dim, s.page
    wrapper.plan(*pages, in_last_page, *sizes, causal=s.causal, q_data_type=x.q.dtype)
    return partial(wrapper.run, x.q, x.pages)


CONTENDERS: dict[str, Callable[[Inputs], Forward | None]] = {
    "ours": ours,
    "FA3": fa3,
    "cuDNN": cudnn,
    "FlashInfer": flashinfer,
    "FA2": fa2,
}
