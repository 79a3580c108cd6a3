"""Transformers on our kernels, under each of three names, beside its own attention."""

import copy
from contextlib import contextmanager

import pytest
import torch
from attention_reference import needs_gpu
from torch.profiler import ProfilerActivity, profile

# A worker holds up to 16 GiB for these models, so `--dist loadgroup` gives them to one alone.
pytestmark = [needs_gpu, pytest.mark.xdist_group("transformers")]


def qwen3(transformers):
    """The shape of Qwen3-0.6B."""
    return transformers.Qwen3Config(
        vocab_size=151936,
        hidden_size=1024,
        intermediate_size=3072,
        num_hidden_layers=28,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=128,
        tie_word_embeddings=True,
    )


def gpt_oss(transformers):
    """The attention of gpt-oss-20b. Every expert runs, so rounding cannot choose another one."""
    return transformers.GptOssConfig(
        vocab_size=4096,
        hidden_size=2880,
        intermediate_size=512,
        num_hidden_layers=4,
        num_attention_heads=64,
        num_key_value_heads=8,
        head_dim=64,
        sliding_window=128,
        num_local_experts=2,
        num_experts_per_tok=2,
        experts_implementation="eager",
    )


# For each of our names: the module behind it, a model, and the attention to compare with.
IMPLEMENTATIONS = {
    "flash_attention_2": ("flash_attn", qwen3, "sdpa"),
    "flash_attention_3": ("flash_attn_interface", qwen3, "sdpa"),
    "wheelmill": ("wheelmill_attention.transformers", gpt_oss, "eager"),
}


@pytest.fixture(scope="module", params=IMPLEMENTATIONS)
def models(request):
    """One set of random weights: under our kernels, under the peer, and under that in float32."""
    module, configure, peer = IMPLEMENTATIONS[request.param]
    transformers = pytest.importorskip("transformers")
    pytest.importorskip(module, reason=f"needs the wheel that holds {module}")
    config = configure(transformers)

    def build(implementation, dtype):
        with torch.device("cuda"):
            return transformers.AutoModelForCausalLM.from_config(
                copy.deepcopy(config), attn_implementation=implementation, dtype=dtype
            )

    torch.manual_seed(0)
    ours = build(request.param, torch.bfloat16)
    for name, parameter in ours.named_parameters():
        if name.endswith("sinks"):
            torch.nn.init.normal_(parameter, 3, 2)  # Large enough to take much of the weight.
    plain, exact = build(peer, torch.bfloat16), build(peer, torch.float32)
    for other in (plain, exact):
        other.load_state_dict(ours.state_dict())
    return ours, plain, exact


@contextmanager
def expect_kernels(*names):
    """Transformers falls back to other kernels in silence, so ask the GPU what ran."""
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        yield
        torch.cuda.synchronize()
    ran = {event.name() for event in trace.profiler.kineto_results.events()}
    for name in names:
        assert any("wheelmill" in kernel and name in kernel for kernel in ran), f"no {name} ran"


def logits_and_gradients(model, tokens, counted, **inputs):
    model.zero_grad()
    logits = model(tokens, use_cache=False, **inputs).logits[counted].float()
    torch.nn.functional.cross_entropy(logits, tokens[counted]).backward()
    gradients = {name: p.grad.flatten().float() for name, p in model.named_parameters()}
    sinks = [gradient for name, gradient in gradients.items() if name.endswith("sinks")]
    groups = [list(gradients.values()), sinks]
    return logits.detach(), *(torch.cat(group) for group in groups if group)


def assert_as_close_as_the_peer(ours, plain, exact):
    error, plain_error = ((x.float() - exact).norm() / exact.norm() for x in (ours, plain))
    assert error < 1.5 * plain_error < 0.2


def left_padded(lengths):
    longest = max(lengths)
    tokens = torch.randint(1000, (len(lengths), longest), device="cuda")
    mask = torch.tensor([[0] * (longest - n) + [1] * n for n in lengths], device="cuda")
    return tokens, mask


@pytest.mark.parametrize("batch", ["padded", "packed"])
def test_logits_and_gradients_match_the_peer(models, batch):
    lengths = [200, 37, 129]
    if batch == "padded":
        tokens, mask = left_padded(lengths)
        inputs = {"attention_mask": mask}
    else:
        tokens, mask = left_padded([sum(lengths)])
        inputs = {"position_ids": torch.cat([torch.arange(n) for n in lengths])[None].cuda()}
    with expect_kernels("forward_kernel", "backward_kernel"):
        ours = logits_and_gradients(models[0], tokens, mask.bool(), **inputs)
    plain, exact = (logits_and_gradients(m, tokens, mask.bool(), **inputs) for m in models[1:])
    for results in zip(ours, plain, exact, strict=True):
        assert_as_close_as_the_peer(*results)


@pytest.mark.parametrize("lengths", [[150], [150, 20]])
@torch.no_grad()
def test_generation_matches_the_peer(models, lengths):
    steps = 6
    tokens, mask = left_padded(lengths)
    with expect_kernels("forward_kernel", "decode_kernel"):
        result = models[0].generate(
            tokens,
            attention_mask=mask,
            max_new_tokens=steps,
            do_sample=False,
            pad_token_id=0,
            output_logits=True,
            return_dict_in_generate=True,
        )
    mask = torch.nn.functional.pad(mask, (0, steps - 1), value=1)
    inputs = {"attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clamp(min=0)}
    plain, exact = (m(result.sequences[:, :-1], **inputs).logits[:, -steps:] for m in models[1:])
    assert_as_close_as_the_peer(torch.stack(result.logits, dim=1), plain, exact)
