"""What the accuracy samples do not show: repeatability, dropout, graphs, streams, huge inputs."""

from concurrent.futures import ThreadPoolExecutor

import attention_sampling as sampling
import pytest
import torch
import wheelmill_attention as wa
from attention_reference import (
    PATHS,
    Scoring,
    assert_sequence_accurate,
    attend,
    needs_gpu,
    normal,
    with_gradients,
)
from torch.utils.checkpoint import checkpoint

pytestmark = needs_gpu


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=PATHS)
def on_each_path(request):
    with wa.kernel_path(request.param):
        yield


def assert_identical(first, second):
    for a, b in zip(first, second, strict=True):
        assert torch.equal(a, b)


@pytest.mark.parametrize(
    "dims", [(64, 64), (96, 96), (128, 128), (192, 128), (192, 192), (256, 256)]
)
@pytest.mark.parametrize("heads, kv_heads", [(16, 4), (7, 1)])
@pytest.mark.parametrize("deterministic", [False, True])
def test_long_inputs_are_accurate_and_repeat(on_each_path, dims, heads, kv_heads, deterministic):
    rows = (heads, dims[0]), (kv_heads, dims[0]), (kv_heads, dims[1])
    inputs = [normal(3, 2500, *row) for row in rows]

    def function(q, k, v):
        return wa.flash_attn_func(q, k, v, causal=True, deterministic=deterministic)

    out, dq, dk, dv = first = with_gradients(function, *inputs)
    assert_sequence_accurate([x[2] for x in first], [x[2] for x in inputs], Scoring(causal=True))
    for _ in range(3):
        again = with_gradients(function, *inputs)
        assert_identical((out, dq if deterministic else again[1], dk, dv), again)


@pytest.mark.parametrize("queries", [1, 300])
@pytest.mark.parametrize("dim", [64, 128, 256])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_scores_that_keep_outgrowing_their_maximum(on_each_path, queries, dim, dtype):
    q, k, v = (normal(1, length, 4, dim).to(dtype) for length in (queries, 2000, 2000))
    # Largest in the middle, so they grow whichever way the keys are walked.
    k *= 30 - torch.linspace(-29, 29, 2000, device="cuda").abs()[:, None, None]
    ours = with_gradients(wa.flash_attn_func, q, k, v)
    assert_sequence_accurate([x[0] for x in ours], (q[0], k[0], v[0]), Scoring())


@pytest.mark.parametrize("heads, kv_heads, causal", [(12, 12, False), (16, 4, True)])
def test_pairs_of_blocks_take_many_jobs(heads, kv_heads, causal):
    inputs = [normal(1, 6300, count, 128) for count in (heads, kv_heads, kv_heads)]
    ours = wa.flash_attn_func(*inputs, causal=causal)
    with wa.kernel_path("portable"):
        torch.testing.assert_close(
            ours, wa.flash_attn_func(*inputs, causal=causal), atol=0.01, rtol=0.02
        )
    assert torch.equal(ours, wa.flash_attn_func(*inputs, causal=causal))


def test_a_sequence_is_untouched_by_nan_in_its_neighbours(on_each_path):
    inputs = [normal(400, 2, 64) for _ in "qkv"]
    for x in inputs:
        x[:70] = x[270:] = torch.nan
    starts = sampling.integers([0, 70, 270, 400])
    ours = with_gradients(
        lambda *qkv: wa.flash_attn_varlen_func(*qkv, starts, starts, 200, 200), *inputs
    )
    assert_sequence_accurate([x[70:270] for x in ours], [x[70:270] for x in inputs], Scoring())


def test_keys_broadcast_over_the_batch(on_each_path):
    q, k, v = normal(3, 200, 2, 64), normal(1, 300, 1, 64), normal(1, 300, 1, 64)
    k, v = k.expand(3, -1, 2, -1), v.expand(3, -1, 2, -1)
    ours = with_gradients(wa.flash_attn_func, q, k, v)
    assert_sequence_accurate([x[2] for x in ours], (q[2], k[2], v[2]), Scoring())


@pytest.mark.parametrize("queries, keys", [(0, 40), (40, 0), (3, 0)])
def test_empty_sides(queries, keys):
    inputs = normal(2, queries, 2, 64), normal(2, keys, 2, 64), normal(2, keys, 2, 64)
    assert not any(x.any() for x in with_gradients(wa.flash_attn_func, *inputs))
    assert wa.flash_attn_func(*inputs, return_attn_probs=True)[1].isposinf().all()


@pytest.mark.parametrize("queries", [[1, 1, 1], [90, 0, 200]])
def test_paged_varlen_matches_unpaged(queries):
    keys, page = [100, 33, 480], 48
    q, pages = normal(sum(queries), 8, 128), normal(2, 30, page, 2, 128)
    table = torch.randperm(30, device="cuda").view(3, 10)
    gathered = torch.cat([pages[:, table[i]].flatten(1, 2)[:, :n] for i, n in enumerate(keys)], 1)
    starts = [sampling.integers([0, *x]).cumsum(0).int() for x in (queries, keys)]
    lengths = (*starts, max(queries), max(keys))
    paged = wa.flash_attn_varlen_func(q, *pages, *lengths, causal=True, block_table=table.int())
    unpaged = wa.flash_attn_varlen_func(q, *gathered, *lengths, causal=True)
    torch.testing.assert_close(paged, unpaged, atol=0.01, rtol=0.02)


def test_more_sequences_than_the_plan_kernel_has_threads(on_each_path):
    lengths = torch.randint(0, 200, (1300,)).tolist()
    starts = sampling.integers([0, *lengths]).cumsum(0).int()
    inputs = [normal(sum(lengths), heads, 64) for heads in (4, 2, 2)]
    ours = with_gradients(
        lambda *qkv: wa.flash_attn_varlen_func(*qkv, starts, starts, 200, 200), *inputs
    )
    assert all(x.isfinite().all() for x in ours)
    for i in (i for i in range(0, 1300, 59) if lengths[i] > 2):
        own = slice(*starts[i : i + 2].tolist())
        assert_sequence_accurate([x[own] for x in ours], [x[own] for x in inputs], Scoring())


def test_sinks_have_a_gradient():
    q, k, v = (normal(2, 150, 4, 64) for _ in "qkv")
    sinks = torch.randn(4, device="cuda") + 3
    scoring = Scoring(causal=True)

    def reference(sinks):
        sequences = zip(q.float(), k.float(), v.float(), strict=True)
        return torch.stack([attend(*x, scoring, sinks=sinks)[0] for x in sequences])

    _, ours = with_gradients(lambda s: wa.flash_attn_func(q, k, v, causal=True, s_aux=s), sinks)
    torch.testing.assert_close(ours, with_gradients(reference, sinks)[1], rtol=0.01, atol=0)


def test_scalars_may_be_tensors():
    qkv, starts = normal(100, 3, 2, 64), sampling.integers([0, 60, 100])
    plain = wa.flash_attn_varlen_qkvpacked_func(qkv, starts, 60, window_size=(5, 2))
    window = torch.tensor([5, 2])
    assert torch.equal(
        plain, wa.flash_attn_varlen_qkvpacked_func(qkv, starts, starts[1], window_size=window)
    )


def test_dropout_drops_its_share_and_reports_weights():
    q, k, v = (normal(2, 256, 4, 64) for _ in "qkv")
    signed = wa.flash_attn_func(q, k, v, 0.3, return_attn_probs=True)[2].float()
    dropped = signed.signbit().float()
    assert dropped.mean().item() == pytest.approx(0.3, abs=0.005)
    for axis in range(4):
        both = dropped * dropped.roll(1, axis)
        assert both.mean().item() == pytest.approx(0.09, abs=0.005), f"correlated along {axis}"
    scores = torch.einsum("bqhd,bkhd->bhqk", q.float(), k.float()) / 8
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    torch.testing.assert_close(signed.abs(), weights, rtol=0.01, atol=1e-5)


def test_dropout_follows_the_seed_and_checkpointing():
    qkv = normal(2, 200, 3, 2, 64)

    def function(qkv):
        return wa.flash_attn_qkvpacked_func(qkv, 0.2, deterministic=True)

    torch.manual_seed(1)
    first = with_gradients(function, qkv)
    assert not torch.equal(first[0], function(qkv))
    torch.manual_seed(1)
    assert_identical(
        first, with_gradients(lambda x: checkpoint(function, x, use_reentrant=False), qkv)
    )


def captured(function):
    function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()
    return graph, result


def test_dropout_draws_anew_at_each_replay():
    qkv = normal(1, 100, 3, 2, 64)
    graph, out = captured(lambda: wa.flash_attn_qkvpacked_func(qkv, 0.2))
    graph.replay()
    first = out.clone()
    graph.replay()
    assert not torch.equal(first, out)


def test_training_step_in_a_graph():
    qkv = normal(4, 1000, 3, 16, 64)

    def step():
        return with_gradients(lambda x: wa.flash_attn_qkvpacked_func(x, causal=True), qkv)

    graph, results = captured(step)
    for _ in range(2):
        qkv.normal_()
        graph.replay()
        torch.testing.assert_close(results, step(), atol=0.01, rtol=0.02)


@pytest.mark.parametrize("queries", [1, 40])
def test_decoding_in_a_graph(queries):
    q, new, caches = normal(2, queries, 8, 128), normal(2, 2, 1, 2, 128), normal(2, 2, 4096, 2, 128)
    lengths = sampling.integers([3000, 10])

    def step(caches):
        return wa.flash_attn_with_kvcache(q, *caches, *new, cache_seqlens=lengths)

    graph, out = captured(lambda: step(caches))
    eager_caches = caches.clone()
    for _ in range(3):
        lengths.copy_(lengths.flip(0) + 1)  # The work moves, and each replay must follow it.
        new.normal_()
        graph.replay()
        assert_identical((out, caches), (step(eager_caches), eager_caches))


def test_runs_on_the_current_stream():
    qkv, fresh = normal(1, 200, 3, 2, 64), normal(1, 200, 3, 2, 64)
    expected = wa.flash_attn_qkvpacked_func(fresh)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert torch.equal(wa.flash_attn_qkvpacked_func(qkv.copy_(fresh)), expected)


def test_runs_on_a_new_thread():
    qkv = normal(1, 200, 3, 2, 64)
    expected = wa.flash_attn_qkvpacked_func(qkv).clone()
    with ThreadPoolExecutor(1) as pool:
        assert torch.equal(pool.submit(wa.flash_attn_qkvpacked_func, qkv).result(), expected)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_runs_on_the_inputs_device():
    qkv = normal(1, 200, 3, 2, 64)
    elsewhere = wa.flash_attn_qkvpacked_func(qkv.to("cuda:1"))
    torch.testing.assert_close(elsewhere.to(qkv.device), wa.flash_attn_qkvpacked_func(qkv))


@pytest.mark.parametrize("compiled", [False, True])
def test_a_lack_of_memory_is_torchs_own_error(compiled):
    k = normal(1, 64, 8, 128)
    # The output would take 512 GiB.
    q = k[:, :1].expand(1, 2**28, 8, 128)
    function = wa.flash_attn_func
    with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory"):
        (torch.compile(function, fullgraph=True) if compiled else function)(q, k, k)
    assert wa.flash_attn_func(k, k, k).isfinite().all()


def test_compiles_whole():
    q, kv = normal(2, 200, 4, 64), normal(2, 200, 2, 2, 64)
    caches = normal(2, 2, 300, 2, 64)

    def train(q, kv):
        return wa.flash_attn_kvpacked_func(q, kv, causal=True, deterministic=True)

    def decode(k_cache, v_cache):
        return wa.flash_attn_with_kvcache(q, k_cache, v_cache, *kv.unbind(2), cache_seqlens=50)

    compiled = torch.compile(train, fullgraph=True)
    assert_identical(with_gradients(compiled, q, kv), with_gradients(train, q, kv))
    ours, eager = [x.clone() for x in caches], [x.clone() for x in caches]
    assert_identical(
        (torch.compile(decode, fullgraph=True)(*ours), *ours), (decode(*eager), *eager)
    )


@pytest.mark.parametrize("varlen", [False, True])
def test_more_than_2_to_the_31_elements(varlen):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB of free GPU memory")
    x = normal(1030, 256, 64, 128)
    starts = torch.arange(1031, dtype=torch.int32, device="cuda") * 256
    assert x[:-1].numel() > 2**31

    def function(*qkv):
        if not varlen:
            return wa.flash_attn_func(*qkv)
        packed = (t.flatten(0, 1) for t in qkv)
        return wa.flash_attn_varlen_func(*packed, starts, starts, 256, 256).view(x.shape)

    for path in PATHS:
        with wa.kernel_path(path):
            last = [t[-1].clone() for t in with_gradients(function, x, x, x)]
        assert_sequence_accurate(last, [x[-1]] * 3, Scoring())
    decoded = wa.flash_attn_with_kvcache(x[:, :1], x, x)[-1]
    torch.testing.assert_close(decoded, last[0][:1], atol=0.01, rtol=0.02)

    torch.cuda.empty_cache()
