"""The rotation behind `flash_attn.layers.rotary`. Despite its place, it is plain torch."""

import torch
from torch import Tensor


def _positions(x: Tensor, offsets: int | Tensor, cu_seqlens: Tensor | None) -> Tensor:
    steps = torch.arange(x.shape[-3], device=x.device)
    if cu_seqlens is None:
        return steps + (offsets[:, None] if isinstance(offsets, Tensor) else offsets)
    sequence = torch.bucketize(steps, cu_seqlens[1:-1].long(), right=True)
    first = offsets[sequence] if isinstance(offsets, Tensor) else offsets
    return steps - cu_seqlens[sequence] + first


def apply_rotary(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    seqlen_offsets: int | Tensor = 0,
    cu_seqlens: Tensor | None = None,
    max_seqlen: int | None = None,
    interleaved: bool = False,
    inplace: bool = False,
    conjugate: bool = False,
) -> Tensor:
    """Rotates the first 2 * cos.shape[-1] columns of x, in float32.

    x is (batch, length, heads, head dim), or (tokens, heads, head dim) with `cu_seqlens`.
    cos and sin are (positions, rotary dim / 2). `conjugate` turns the other way.
    """
    half = cos.shape[-1]
    if 2 * half > x.shape[-1]:
        raise ValueError(
            f"the rotary dim is {2 * half}, but must be at most the head dim, {x.shape[-1]}"
        )
    positions = _positions(x, seqlen_offsets, cu_seqlens)
    cos, sin = (table[positions].unsqueeze(-2).float() for table in (cos, sin))
    if conjugate:
        sin = -sin
    first = slice(0, 2 * half, 2) if interleaved else slice(0, half)
    second = slice(1, 2 * half, 2) if interleaved else slice(half, 2 * half)
    a, b = (x[..., columns].to(torch.float32, copy=True) for columns in (first, second))
    result = x if inplace else x.clone()
    result[..., first] = a * cos - b * sin
    result[..., second] = a * sin + b * cos
    return result
