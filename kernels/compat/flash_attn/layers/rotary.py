"""Rotary position embeddings, in plain torch."""

import torch
from torch import Tensor

from ..ops.triton.rotary import apply_rotary


def rotate_half(x: Tensor, interleaved: bool = False) -> Tensor:
    """Turns each pair of columns by a right angle."""
    if interleaved:
        return torch.stack((-x[..., 1::2], x[..., ::2]), dim=-1).flatten(-2)
    half = x.shape[-1] // 2
    return torch.cat((-x[..., half:], x[..., :half]), dim=-1)


def apply_rotary_emb_torch(
    x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False
) -> Tensor:
    """Rotates x in its own dtype. cos and sin are ([batch,] length, rotary dim / 2)."""

    def per_column(table: Tensor) -> Tensor:
        doubled = table.repeat_interleave(2, dim=-1) if interleaved else table.tile(2)
        return doubled.unsqueeze(-2)

    turned, rest = x.tensor_split([2 * cos.shape[-1]], dim=-1)
    turned = turned * per_column(cos) + rotate_half(turned, interleaved) * per_column(sin)
    return torch.cat((turned, rest), dim=-1)


def apply_rotary_emb(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool = False,
    inplace: bool = False,
    seqlen_offsets: int | Tensor = 0,
    cu_seqlens: Tensor | None = None,
    max_seqlen: int | None = None,
) -> Tensor:
    """Rotates each sequence of x, whose first token has position `seqlen_offsets`."""
    return apply_rotary(x, cos, sin, seqlen_offsets, cu_seqlens, max_seqlen, interleaved, inplace)


apply_rotary_emb_func = apply_rotary_emb


def apply_rotary_emb_qkv_(
    qkv: Tensor,
    cos: Tensor,
    sin: Tensor,
    cos_k: Tensor | None = None,
    sin_k: Tensor | None = None,
    interleaved: bool = False,
    seqlen_offsets: int | Tensor = 0,
    num_heads_q: int | None = None,
) -> Tensor:
    """Rotates q and k in place.

    qkv is (batch, length, 3, heads, head dim), or with `num_heads_q` it is
    (batch, length, q heads + 2 * kv heads, head dim).
    """
    q_part: int | slice = 0
    k_part: int | slice = 1
    if qkv.dim() == 4:
        if num_heads_q is None:
            raise ValueError(f"qkv has shape {list(qkv.shape)}, so pass num_heads_q")
        q_part = slice(0, num_heads_q)
        k_part = slice(num_heads_q, (num_heads_q + qkv.shape[2]) // 2)
    apply_rotary_emb(qkv[:, :, q_part], cos, sin, interleaved, True, seqlen_offsets)
    cos_k = cos if cos_k is None else cos_k
    sin_k = sin if sin_k is None else sin_k
    apply_rotary_emb(qkv[:, :, k_part], cos_k, sin_k, interleaved, True, seqlen_offsets)
    return qkv


def apply_rotary_emb_kv_(
    kv: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: bool = False,
    seqlen_offsets: int | Tensor = 0,
) -> Tensor:
    """Rotates k in place, in kv of shape (batch, length, 2, heads, head dim)."""
    apply_rotary_emb(kv[:, :, 0], cos, sin, interleaved, True, seqlen_offsets)
    return kv


class RotaryEmbedding(torch.nn.Module):
    """Keeps the tables of cosines and sines. `scale_base` adds the decay of xPos."""

    def __init__(
        self,
        dim: int,
        base: float = 10000.0,
        interleaved: bool = False,
        scale_base: float | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__()
        self.dim = dim
        self.base = float(base)
        self.interleaved = interleaved
        self.scale_base = scale_base
        self.register_buffer("inv_freq", self._compute_inv_freq(device), persistent=False)
        # Subclasses and callers of flash_attn_with_kvcache use these names.
        self._seq_len_cached = 0
        self._cos_cached = self._sin_cached = torch.empty(0)
        self._cos_k_cached: Tensor | None = None
        self._sin_k_cached: Tensor | None = None

    def _even_columns(self, device: torch.device | str | None) -> Tensor:
        return torch.arange(0, self.dim, 2, device=device, dtype=torch.float32)

    def _compute_inv_freq(self, device: torch.device | str | None = None) -> Tensor:
        return self.base ** (-self._even_columns(device) / self.dim)

    def _update_cos_sin_cache(
        self, seqlen: int, device: torch.device | None = None, dtype: torch.dtype | None = None
    ) -> None:
        cached = self._cos_cached
        if seqlen <= self._seq_len_cached and (cached.device, cached.dtype) == (device, dtype):
            return
        self._seq_len_cached = seqlen
        # The angles are made afresh in float32: the buffer may have been cast with the model.
        positions = torch.arange(seqlen, device=device, dtype=torch.float32)[:, None]
        angles = positions * self._compute_inv_freq(device)
        cos, sin = angles.cos(), angles.sin()
        if self.scale_base is not None:
            ratios = (self._even_columns(device) + 0.4 * self.dim) / (1.4 * self.dim)
            decay = ratios ** ((positions - seqlen // 2) / self.scale_base)
            self._cos_k_cached, self._sin_k_cached = (
                (cos / decay).to(dtype),
                (sin / decay).to(dtype),
            )
            cos, sin = cos * decay, sin * decay
        self._cos_cached, self._sin_cached = cos.to(dtype), sin.to(dtype)

    def forward(
        self,
        qkv: Tensor,
        kv: Tensor | None = None,
        seqlen_offset: int | Tensor = 0,
        max_seqlen: int | None = None,
        num_heads_q: int | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Rotates in place, and returns qkv. Given `kv`, qkv is q alone, and both are returned."""
        if max_seqlen is None:
            furthest = seqlen_offset.max() if isinstance(seqlen_offset, Tensor) else seqlen_offset
            max_seqlen = qkv.shape[1] + int(furthest)
        self._update_cos_sin_cache(max_seqlen, qkv.device, qkv.dtype)
        cos, sin = self._cos_cached, self._sin_cached
        cos_k = cos if self._cos_k_cached is None else self._cos_k_cached
        sin_k = sin if self._sin_k_cached is None else self._sin_k_cached
        if kv is None:
            return apply_rotary_emb_qkv_(
                qkv, cos, sin, cos_k, sin_k, self.interleaved, seqlen_offset, num_heads_q
            )
        q = apply_rotary_emb(qkv, cos, sin, self.interleaved, True, seqlen_offset)
        return q, apply_rotary_emb_kv_(kv, cos_k, sin_k, self.interleaved, seqlen_offset)
