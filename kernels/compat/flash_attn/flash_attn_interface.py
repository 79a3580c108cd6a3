"""The public functions, and the private layer that ring attention and Diffusers call."""

from collections.abc import Callable
from typing import Any

import flash_attn_2_cuda as flash_attn_gpu
import torch
from torch import Tensor
from wheelmill_attention import (
    flash_attn_func,
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
    ops,
)
from wheelmill_attention import flash_attn_with_kvcache as flash_attn_with_kvcache

_GRADIENTS = ("dq", "dk", "dv")


def maybe_contiguous(x: Tensor | None) -> Tensor | None:
    return x if x is None or x.stride(-1) == 1 else x.contiguous()


def round_multiple(x: int, m: int) -> int:
    return -(-x // m) * m


def _get_block_size_n(device: Any, head_dim: int, is_dropout: bool, is_causal: bool) -> int:
    """Returned probabilities are relative to the whole row's maximum: all keys are one block."""
    return 2**30


# fmt: off
@torch.library.custom_op("flash_attn::_flash_attn_forward", mutates_args=())
def _flash_attn_forward(
    q: Tensor, k: Tensor, v: Tensor, dropout_p: float, softmax_scale: float, causal: bool,
    window_size_left: int, window_size_right: int, softcap: float, alibi_slopes: Tensor | None,
    return_softmax: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return flash_attn_gpu.fwd(
        q, k, v, None, alibi_slopes, dropout_p, softmax_scale, causal, window_size_left,
        window_size_right, softcap, return_softmax, None,
    )


@torch.library.custom_op("flash_attn::_flash_attn_varlen_forward", mutates_args=())
def _flash_attn_varlen_forward(
    q: Tensor, k: Tensor, v: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int,
    max_seqlen_k: int, dropout_p: float, softmax_scale: float, causal: bool,
    window_size_left: int = -1, window_size_right: int = -1, softcap: float = 0.0,
    alibi_slopes: Tensor | None = None, return_softmax: bool = False,
    block_table: Tensor | None = None, leftpad_k: Tensor | None = None,
    seqused_k: Tensor | None = None, zero_tensors: bool = False, num_splits: int = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return flash_attn_gpu.varlen_fwd(
        q, k, v, None, cu_seqlens_q, cu_seqlens_k, seqused_k, leftpad_k, block_table, alibi_slopes,
        max_seqlen_q, max_seqlen_k, dropout_p, softmax_scale, zero_tensors, causal,
        window_size_left, window_size_right, softcap, return_softmax, None, num_splits,
    )


@torch.library.custom_op("flash_attn::_flash_attn_backward", mutates_args=_GRADIENTS)
def _flash_attn_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, softmax_lse: Tensor,
    dq: Tensor | None, dk: Tensor | None, dv: Tensor | None, dropout_p: float,
    softmax_scale: float, causal: bool, window_size_left: int, window_size_right: int,
    softcap: float, alibi_slopes: Tensor | None, deterministic: bool,
    rng_state: Tensor | None = None,
) -> Tensor:
    return flash_attn_gpu.bwd(
        dout, q, k, v, out, softmax_lse, dq, dk, dv, alibi_slopes, dropout_p, softmax_scale, causal,
        window_size_left, window_size_right, softcap, deterministic, None, rng_state,
    )[3]


@torch.library.custom_op("flash_attn::_flash_attn_varlen_backward", mutates_args=_GRADIENTS)
def _flash_attn_varlen_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, softmax_lse: Tensor,
    dq: Tensor | None, dk: Tensor | None, dv: Tensor | None, cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int, dropout_p: float,
    softmax_scale: float, causal: bool, window_size_left: int, window_size_right: int,
    softcap: float, alibi_slopes: Tensor | None, deterministic: bool,
    rng_state: Tensor | None = None, zero_tensors: bool = False,
) -> Tensor:
    return flash_attn_gpu.varlen_bwd(
        dout, q, k, v, out, softmax_lse, dq, dk, dv, cu_seqlens_q, cu_seqlens_k, alibi_slopes,
        max_seqlen_q, max_seqlen_k, dropout_p, softmax_scale, zero_tensors, causal,
        window_size_left, window_size_right, softcap, deterministic, None, rng_state,
    )[3]
# fmt: on


def _fake_results(q: Tensor, k: Tensor, lengths: ops.Lengths, probs: bool) -> tuple[Tensor, ...]:
    return (
        q.new_empty(q.shape),
        ops.new_per_query(q),
        ops.new_probabilities(q, k, lengths) if probs else q.new_empty(0),
        q.new_empty(2, dtype=torch.int64),
    )


@_flash_attn_forward.register_fake
def _fake_forward(q: Tensor, k: Tensor, v: Tensor, p: float, *rest: Any) -> tuple[Tensor, ...]:
    return _fake_results(q, k, ops.DENSE, p > 0 and rest[-1])


@_flash_attn_varlen_forward.register_fake
def _fake_varlen_forward(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    # The dispatcher drops trailing arguments that have their default values.
    return_softmax = len(rest) > 11 and rest[11]
    return _fake_results(q, k, ops.Lengths(*rest[:4]), rest[4] > 0 and return_softmax)


@_flash_attn_backward.register_fake
def _fake_backward(dout: Tensor, q: Tensor, *_: Any) -> Tensor:
    batch, length, heads = q.shape[:3]
    return q.new_empty(batch, heads, round_multiple(length, 128), dtype=torch.float32)


@_flash_attn_varlen_backward.register_fake
def _fake_varlen_backward(dout: Tensor, q: Tensor, *rest: Any) -> Tensor:
    batch = rest[7].shape[0] - 1
    return q.new_empty(q.shape[1], q.shape[0] + 128 * batch, dtype=torch.float32)


_wrapped_flash_attn_forward = torch.ops.flash_attn._flash_attn_forward
_wrapped_flash_attn_varlen_forward = torch.ops.flash_attn._flash_attn_varlen_forward
_wrapped_flash_attn_backward = torch.ops.flash_attn._flash_attn_backward
_wrapped_flash_attn_varlen_backward = torch.ops.flash_attn._flash_attn_varlen_backward


def _function_class(name: str, function: Callable[..., Any]) -> type:
    """A class whose `apply` takes the function's arguments and then `is_grad_enabled`."""

    def apply(*arguments: Any) -> Any:
        with torch.set_grad_enabled(arguments[-1]):
            return function(*arguments[:-1])

    return type(name, (), {"apply": staticmethod(apply)})


FlashAttnFunc = _function_class("FlashAttnFunc", flash_attn_func)
FlashAttnKVPackedFunc = _function_class("FlashAttnKVPackedFunc", flash_attn_kvpacked_func)
FlashAttnQKVPackedFunc = _function_class("FlashAttnQKVPackedFunc", flash_attn_qkvpacked_func)
FlashAttnVarlenFunc = _function_class("FlashAttnVarlenFunc", flash_attn_varlen_func)
FlashAttnVarlenKVPackedFunc = _function_class(
    "FlashAttnVarlenKVPackedFunc", flash_attn_varlen_kvpacked_func
)
FlashAttnVarlenQKVPackedFunc = _function_class(
    "FlashAttnVarlenQKVPackedFunc", flash_attn_varlen_qkvpacked_func
)
