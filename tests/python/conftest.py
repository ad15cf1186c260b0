"""What the tests of the Python package share. The command's tests run without the package."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]

# A shell starts background jobs with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def fail_if_skipped(report):
    """With DAGMILL_REQUIRE_ALL=1, only the tests that need a GPU may skip."""
    may_skip = os.environ.get("DAGMILL_REQUIRE_ALL") != "1" or "test_cuda.py" in report.nodeid
    if report.skipped and not may_skip and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"DAGMILL_REQUIRE_ALL is set. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def cases():
    folder = ROOT.parent / "shared" / "cases"
    if not folder.is_dir():
        pytest.skip("the folder of shared cases is absent")
    return folder


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def model():
    """5 inputs and 3 outputs, in float32."""
    import dagmill

    return dagmill.pruned_mlp([5, 16, 3], 0.6).to("auto")


@pytest.fixture
def rows(random):
    return random.uniform(-1, 1, (7, 5)).astype(np.float32)


@pytest.fixture
def run_python():
    """Runs source code in a new interpreter, and returns what it printed."""

    def run(source, *arguments, **options):
        command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run
