"""The entry points of flash-attn's compiled module, on top of wheelmill_attention's operators.

Callers pass these arguments by position. `gen` is always None.
"""

import torch
from torch import Tensor
from wheelmill_attention import flash_attn_with_kvcache, ops

Four = tuple[Tensor, Tensor, Tensor, Tensor]
_DELTA_PADDING = 128


def _forward(
    inputs: tuple[Tensor, Tensor, Tensor],
    out: Tensor | None,
    lengths: ops.Lengths,
    scoring: ops.Scoring,
    return_softmax: bool,
    block_table: Tensor | None = None,
    seqused_k: Tensor | None = None,
    leftpad_k: Tensor | None = None,
    num_splits: int = 0,
) -> Four:
    problem = (*inputs, *lengths, *scoring)
    result, lse = ops.forward(
        *problem, None, block_table, seqused_k, leftpad_k, None, 0, num_splits
    )
    probabilities = result.new_empty(0)
    if return_softmax and scoring.dropout_p > 0:
        probabilities = ops.probabilities(*problem, block_table)
    rng_state = scoring.rng_state
    if rng_state is None:
        rng_state = result.new_empty(2, dtype=torch.int64)
    return result if out is None else out.copy_(result), lse, probabilities, rng_state


def _gradients(inputs: tuple[Tensor, ...], given: tuple[Tensor | None, ...]) -> list[Tensor]:
    return [x.new_empty(x.shape) if g is None else g for x, g in zip(inputs, given, strict=True)]


def _state_to_replay(p: float, rng: Tensor | None) -> Tensor | None:
    if rng is None and p >= ops.LEAST_DROPOUT:
        raise RuntimeError(f"dropout_p is {p}, so pass the rng_state of the forward pass")
    return rng


# fmt: off
def fwd(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor | None, alibi: Tensor | None, p: float,
    scale: float, causal: bool, wl: int, wr: int, softcap: float, return_softmax: bool, gen: None,
) -> Four:
    scoring = ops.scoring(q, p, scale, causal, (wl, wr), softcap, alibi)
    return _forward((q, k, v), out, ops.DENSE, scoring, return_softmax)


def varlen_fwd(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor | None, cu_q: Tensor, cu_k: Tensor,
    seqused_k: Tensor | None, leftpad_k: Tensor | None, block_table: Tensor | None,
    alibi: Tensor | None, max_q: int, max_k: int, p: float, scale: float, zero_tensors: bool,
    causal: bool, wl: int, wr: int, softcap: float, return_softmax: bool, gen: None,
    num_splits: int = 0,
) -> Four:
    lengths = ops.lengths(cu_q, cu_k, max_q, max_k)
    scoring = ops.scoring(q, p, scale, causal, (wl, wr), softcap, alibi)
    results = _forward(
        (q, k, v), out, lengths, scoring, return_softmax, block_table, seqused_k, leftpad_k,
        num_splits,
    )
    if zero_tensors:
        unused = torch.arange(q.shape[0], device=q.device) >= cu_q[-1]
        results[0].masked_fill_(unused[:, None, None], 0)
        results[1].masked_fill_(unused, -torch.inf)
    return results


def bwd(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dq: Tensor | None,
    dk: Tensor | None, dv: Tensor | None, alibi: Tensor | None, p: float, scale: float,
    causal: bool, wl: int, wr: int, softcap: float, deterministic: bool, gen: None,
    rng: Tensor | None,
) -> Four:
    scoring = ops.scoring(q, p, scale, causal, (wl, wr), softcap, alibi, _state_to_replay(p, rng))
    dq, dk, dv = _gradients((q, k, v), (dq, dk, dv))
    delta = ops.backward(q, k, v, *ops.DENSE, *scoring, out, lse, dout, dq, dk, dv, deterministic)
    return dq, dk, dv, torch.nn.functional.pad(delta, (0, -q.shape[1] % _DELTA_PADDING))


def varlen_bwd(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dq: Tensor | None,
    dk: Tensor | None, dv: Tensor | None, cu_q: Tensor, cu_k: Tensor, alibi: Tensor | None,
    max_q: int, max_k: int, p: float, scale: float, zero_tensors: bool, causal: bool, wl: int,
    wr: int, softcap: float, deterministic: bool, gen: None, rng: Tensor | None,
) -> Four:
    lengths = ops.lengths(cu_q, cu_k, max_q, max_k)
    scoring = ops.scoring(q, p, scale, causal, (wl, wr), softcap, alibi, _state_to_replay(p, rng))
    dq, dk, dv = _gradients((q, k, v), (dq, dk, dv))
    if zero_tensors:
        for gradient in (dq, dk, dv):
            gradient.zero_()
    delta = ops.backward(q, k, v, *lengths, *scoring, out, lse, dout, dq, dk, dv, deterministic)

    # flash-attn leaves a gap after each sequence.
    tokens = torch.arange(q.shape[0], device=q.device)
    places = tokens + _DELTA_PADDING * torch.bucketize(tokens, cu_q[1:].long(), right=True)
    spaced = delta.new_zeros(q.shape[1], q.shape[0] + _DELTA_PADDING * (cu_q.shape[0] - 1))
    return dq, dk, dv, spaced.index_copy_(1, places, delta)


def fwd_kvcache(
    q: Tensor, kcache: Tensor, vcache: Tensor, k: Tensor | None, v: Tensor | None,
    seqlens_k: Tensor | None, cos: Tensor | None, sin: Tensor | None,
    cache_batch_idx: Tensor | None, leftpad_k: Tensor | None, block_table: Tensor | None,
    alibi: Tensor | None, out: Tensor | None, scale: float, causal: bool, wl: int, wr: int,
    softcap: float, rotary_interleaved: bool, num_splits: int,
) -> tuple[Tensor, Tensor]:
    result, lse = flash_attn_with_kvcache(
        q, kcache, vcache, k, v, cos, sin, seqlens_k, cache_batch_idx, leftpad_k, block_table,
        scale, causal, (wl, wr), softcap, rotary_interleaved, alibi, num_splits, True,
    )
    return result if out is None else out.copy_(result), lse
# fmt: on
