"""What the command does as a process: its memory, and its progress bar."""

import json
import os
import pty
import subprocess
import time
from pathlib import Path

import pytest

COMMAND = os.environ.get("DAGMILL_COMMAND", "dagmill")
MEGABYTE_OF_ROWS = b"1.5,2.5\n" * (1 << 17)


@pytest.fixture
def run(tmp_path):
    """The arguments that take rows of two numbers from a pipe to a file."""
    model = tmp_path / "echo.json"
    model.write_text(json.dumps({"dagmill": 1, "inputs": 2, "nodes": [], "outputs": ["x[0]"]}))
    return [COMMAND, "run", model, "-", "-o", tmp_path / "out.npy", "--threads", "1"]


def test_memory_does_not_grow_with_the_rows(run):
    with subprocess.Popen(run, stdin=subprocess.PIPE) as process:

        def peak_kilobytes_after(megabytes):
            for _ in range(megabytes):
                process.stdin.write(MEGABYTE_OF_ROWS)
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(status.split("VmHWM:")[1].split()[0])

        early, late = peak_kilobytes_after(16), peak_kilobytes_after(64)
    assert process.returncode == 0
    assert late - early < 4096


@pytest.mark.parametrize("on_terminal", [True, False])
def test_long_work_shows_progress_only_on_a_terminal(run, on_terminal):
    ours, theirs = pty.openpty() if on_terminal else os.pipe()
    with subprocess.Popen(run, stdin=subprocess.PIPE, stderr=theirs) as process:
        for pause in (0.6, 0):
            process.stdin.write(MEGABYTE_OF_ROWS * 4)
            time.sleep(pause)
    os.write(theirs, b".")
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0
    assert (b" rows" in shown) == on_terminal
