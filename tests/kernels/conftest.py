"""`--forbid-skips`, for a run that is meant to prove the wheels on a GPU, and sharing that GPU."""

import pytest
import torch

# A machine may lack these and still prove the kernels.
EXCUSES = ("needs two GPUs", "GiB of free GPU memory", "on Hopper only")


def pytest_addoption(parser):
    parser.addoption(
        "--forbid-skips",
        action="store_true",
        help="fail where a missing GPU, wheel or package would skip a test",
    )


def fail_if_skipped(report, config):
    if config.getoption("--forbid-skips") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(excuse in reason for excuse in EXCUSES):
            report.outcome = "failed"
            report.longrepr = f"--forbid-skips is given. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_skipped((yield), collector.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return fail_if_skipped((yield), item.config)


@pytest.fixture(autouse=True)
def release_gpu_memory():
    """Workers share one GPU, and each would keep all that its largest test took."""
    yield
    if torch.cuda.memory_reserved() > 2 << 30:
        torch.cuda.empty_cache()
