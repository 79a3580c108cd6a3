#!/usr/bin/env python3
"""Times the installed wheelmill_attention beside cuDNN and FlashAttention-2, on one GPU.

The peers are backends of torch's scaled_dot_product_attention. All contenders get the same random
bfloat16 tensors and take turns, so that they share the GPU's temperature and clocks. Each figure is
the median of the turns. Prints Markdown tables.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
import wheelmill_attention as wa
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

TOKENS = 16384
WIDTH = 2048
GRID = list(product((64, 128, 256), (1024, 4096, 16384), (False, True)))
DECODE_SHAPES = ((1, 32768), (1, 131072), (16, 8192), (64, 4096))
TURNS = 5
TURN_SECONDS = 0.025

Job = Callable[[], object]
Table = dict[str, dict[str, float]]


def sdpa(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    out = torch.nn.functional.scaled_dot_product_attention(
        q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1]
    )
    return out.transpose(1, 2)


@dataclass
class Contender:
    selected: Callable[[], AbstractContextManager[Any]]
    attend: Callable[..., Any]
    decode: Callable[..., Any]


def ours(path: str) -> Contender:
    return Contender(partial(wa.kernel_path, path), wa.flash_attn_func, wa.flash_attn_with_kvcache)


CONTENDERS = {
    "ours": ours("auto"),
    "portable": ours("portable"),
    "cuDNN": Contender(partial(sdpa_kernel, SDPBackend.CUDNN_ATTENTION), sdpa, sdpa),
    "FA2": Contender(partial(sdpa_kernel, SDPBackend.FLASH_ATTENTION), sdpa, sdpa),
}


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device="cuda")


def gpu_seconds(job: Job, repeats: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    job()  # Gives the GPU work while the host gets ahead.
    start.record()
    for _ in range(repeats):
        job()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / repeats


def race(work: float, prepare: Callable[[Contender], Job]) -> dict[str, float]:
    """Work per second, for the job that each contender prepares."""
    jobs, repeats = {}, {}
    for name, contender in CONTENDERS.items():
        with contender.selected():
            jobs[name] = prepare(contender)
            repeats[name] = max(2, round(TURN_SECONDS / gpu_seconds(jobs[name], 2)))
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _, name in product(range(TURNS), jobs):
        with CONTENDERS[name].selected():
            seconds[name].append(gpu_seconds(jobs[name], repeats[name]))
    return {name: work / statistics.median(times) for name, times in seconds.items()}


def race_training(dim: int, length: int, causal: bool, backward: bool) -> dict[str, float]:
    shape = (TOKENS // length, length, WIDTH // dim, dim)
    inputs = [normal(*shape).requires_grad_(backward) for _ in "qkv"]
    dout = normal(*shape)

    def prepare(contender: Contender) -> Job:
        forward = partial(contender.attend, *inputs, causal=causal)
        if not backward:
            return forward
        return partial(torch.autograd.grad, forward(), inputs, dout, retain_graph=True)

    flops = 4 * TOKENS * length * WIDTH * (0.5 if causal else 1) * (2.5 if backward else 1)
    return race(flops / 1e12, prepare)


def race_decode(batch: int, length: int) -> dict[str, float]:
    # A graph takes the host out of the time, and several layers keep the caches out of L2.
    layers = [[normal(batch, length, 8, 128) for _ in "kv"] for _ in range(4)]
    q = normal(batch, 1, 32, 128)

    def prepare(contender: Contender) -> Job:
        contender.decode(q, *layers[0])
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for caches in layers:
                contender.decode(q, *caches)
        return graph.replay

    return race(sum(cache.nbytes for layer in layers for cache in layer) / 1e9, prepare)


def host_microseconds(needs_grad: bool) -> dict[str, float]:
    """Times calls so small that the host never waits. SDPA chooses its own backend."""
    q, k, v = (normal(1, 128, 4, 128).requires_grad_(needs_grad) for _ in "qkv")
    heads_first = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    jobs: dict[str, Job] = {
        "ours": partial(wa.flash_attn_func, q, k, v),
        "SDPA": partial(torch.nn.functional.scaled_dot_product_attention, *heads_first),
    }
    calls = 200
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _, name in product(range(3 * TURNS), jobs):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            jobs[name]()
        times[name].append((time.perf_counter() - start) / calls * 1e6)
    return {name: statistics.median(values) for name, values in times.items()}


def measure_grid(backward: bool) -> Table:
    return {
        f"{dim}, {length // 1024}k, {'causal' if causal else 'full'}": race_training(
            dim, length, causal, backward
        )
        for dim, length, causal in GRID
    }


def with_mean(table: Table) -> Table:
    mean = {n: statistics.geometric_mean(row[n] for row in table.values()) for n in CONTENDERS}
    return {**table, "geometric mean": mean}


def show(title: str, table: Table, ratios: tuple[tuple[str, str], ...] = ()) -> None:
    names = list(next(iter(table.values())))
    header = [title, *names, *(f"{a} / {b}" for a, b in ratios)]
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for label, row in table.items():
        cells = [f"{row[n]:.0f}" for n in names] + [f"{row[a] / row[b]:.2f}" for a, b in ratios]
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(2, "error: torch finds no GPU; run this on a machine that has one\n")

    torch.manual_seed(0)
    machine = (
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}, "
        f"cuDNN {torch.backends.cudnn.version()}"
    )
    print(machine)
    ratios = (("ours", "cuDNN"), ("portable", "FA2"))
    forward = measure_grid(backward=False)
    show("forward, TFLOP/s", with_mean(forward), ratios)
    backward = measure_grid(backward=True)
    show("backward, TFLOP/s", with_mean(backward), ratios)
    decode = {f"{b} x {n // 1024}k": race_decode(b, n) for b, n in DECODE_SHAPES}
    show("decode, GB/s", decode, (("ours", "cuDNN"), ("ours", "FA2")))
    host = {"inference": host_microseconds(False), "training": host_microseconds(True)}
    show("host time per forward call, µs", host)
    if arguments.json:
        figures = {"forward": forward, "backward": backward, "decode": decode, "host": host}
        arguments.json.write_text(json.dumps({"machine": machine, **figures}, indent=1) + "\n")


if __name__ == "__main__":
    main()
