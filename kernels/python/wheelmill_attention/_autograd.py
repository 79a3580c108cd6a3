"""The one differentiable call behind the six training functions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import ops

Result = Tensor | tuple[Tensor, Tensor, Tensor]


def needs_grad(*tensors: Tensor | None) -> bool:
    for x in tensors:
        if x is not None and x.requires_grad:
            return torch.is_grad_enabled()
    return False


def distinct(tensors: tuple[Tensor | None, ...]) -> Sequence[Tensor | None]:
    """torch.compile (2.11) keeps only one gradient of a tensor that a Function is given twice."""
    if not torch.compiler.is_compiling():
        return tensors
    return [None if x is None else x.view_as(x) for x in tensors]


def _unpack(first: Tensor, second: Tensor | None, third: Tensor | None) -> tuple[Tensor, ...]:
    """Views of q, k and v, given (qkv, None, None), (q, kv, None) or (q, k, v)."""
    if second is None:
        return first.unbind(-3)
    if third is None:
        return (first, *second.unbind(-3))
    return first, second, third


def _without_gradient(q: Tensor, extras: ops.Extras) -> str | None:
    """Names what in a call has no backward pass. Inference code often leaves autograd on."""
    if extras.block_table is not None:
        return "a block_table has no gradient: gather the pages"
    if extras.qv is not None:
        return "qv has no gradient: train with keys and values that are not absorbed"
    if q.dtype == torch.float8_e4m3fn:
        return "float8_e4m3fn has no gradient: train in float16 or bfloat16"
    return None


class _Attention(torch.autograd.Function):
    """Takes packed inputs whole, so that their gradients are written in place, with no stacking."""

    @staticmethod
    def forward(
        ctx: Any,
        first: Tensor,
        second: Tensor | None,
        third: Tensor | None,
        sinks: Tensor | None,
        settings: tuple[Any, ...],
    ) -> Tensor | tuple[Tensor, Tensor]:
        # Autograd spends time on each argument and result, so there are as few as can be.
        options, more, _, returns_lse = ctx.settings = settings
        out, lse = ops.forward(*_unpack(first, second, third), *options, sinks, *more)
        ctx.save_for_backward(first, second, third, sinks, out, lse)
        return (out, lse) if returns_lse else out

    @staticmethod
    def backward(ctx: Any, dout: Tensor, *dlse: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, sinks, out, lse = ctx.saved_tensors
        options, more, deterministic, _ = ctx.settings
        extras = ops.Extras(*more)
        if reason := _without_gradient(inputs[0], extras):
            raise RuntimeError(f"attention with {reason}")
        grads: list[Any] = [None if x is None else x.new_empty(x.shape) for x in inputs]
        deterministic = deterministic or torch.are_deterministic_algorithms_enabled()
        delta = ops.backward(
            *_unpack(*inputs),
            *options,
            out,
            lse,
            dout,
            *_unpack(*grads),
            deterministic,
            *extras.visibility(),
            *dlse,
        )
        dsinks = None
        if sinks is not None:
            # A sink is a key whose value is zero, so its dS is -P * delta.
            per_query = -torch.exp(sinks.float()[:, None] - lse) * delta
            dsinks = per_query.transpose(0, -2).flatten(1).sum(1).to(sinks.dtype)
        return (*grads, dsinks, None)


# Function.apply spends a tenth of a call's time before it gets here, for the sake of torch.func.
_apply_eagerly = super(torch.autograd.Function, _Attention).apply


def attend(
    inputs: tuple[Tensor, Tensor | None, Tensor | None],
    lengths: ops.Lengths,
    scoring: ops.Scoring,
    sinks: Tensor | None,
    deterministic: bool,
    return_attn_probs: bool,
    extras: ops.Extras,
) -> Result:
    options = (*lengths, *scoring)
    if needs_grad(*inputs, sinks):
        settings = options, (*extras,), deterministic, return_attn_probs
        if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
            result = _Attention.apply(*distinct(inputs), sinks, settings)
        else:
            result = _apply_eagerly(*inputs, sinks, settings)
        if not return_attn_probs:
            return result
        out, lse = result
    else:
        out, lse = ops.forward(*_unpack(*inputs), *options, sinks, *extras)
    if not return_attn_probs:
        return out
    if scoring.rng_state is None:
        return out, lse, out.new_empty(0)
    with torch.no_grad():
        where = (extras.block_table, *extras.visibility())
        return out, lse, ops.probabilities(*_unpack(*inputs), *options, *where)
