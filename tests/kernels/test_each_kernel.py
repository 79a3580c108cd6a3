"""Every kernel once, on inputs small enough for compute-sanitizer's racecheck."""

import attention_sampling as sampling
import pytest
import torch
import wheelmill_attention as wa
from attention_reference import (
    PATHS,
    Scoring,
    assert_accurate,
    assert_sequence_accurate,
    attend,
    needs_gpu,
    normal,
    with_gradients,
)

pytestmark = [needs_gpu, pytest.mark.parametrize("dim", [64, 128, 256])]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("path", PATHS)
def test_buffers_are_reused(dim, path):
    inputs = [normal(600, 1, dim) for _ in "qkv"]
    starts = sampling.integers([0, 30, 600])
    softcap = 20.0 if path == "compact" else 0.0

    def function(*qkv):
        return wa.flash_attn_varlen_func(
            *qkv, starts, starts, 570, 570, causal=True, softcap=softcap
        )

    with wa.kernel_path(path):
        ours = with_gradients(function, *inputs)
    scoring = Scoring(causal=True, softcap=softcap)
    assert_sequence_accurate([x[30:] for x in ours], [x[30:] for x in inputs], scoring)


def test_persistent_blocks_take_several_jobs(dim):
    heads = 2 * torch.cuda.get_device_properties(0).multi_processor_count + 1
    inputs = [normal(1, 20, heads, dim) for _ in "qkv"]
    ours = with_gradients(wa.flash_attn_func, *inputs)
    assert_sequence_accurate([x[0] for x in ours], [x[0] for x in inputs], Scoring())


def test_appending_and_split_decoding(dim):
    q, new, caches = normal(1, 2, 4, dim), normal(2, 1, 2, 1, dim), normal(2, 1, 900, 1, dim)
    ours = wa.flash_attn_with_kvcache(q, *caches, *new, cache_seqlens=898, num_splits=2)
    assert torch.equal(caches[:, :, 898:], new)
    exact = attend(q[0].float(), *caches[:, 0].float(), Scoring())[0]
    assert_accurate("out", ours[0], exact, attend(q[0], *caches[:, 0], Scoring())[0], 3)
