"""Runs ONNX models through the command."""

import os
import subprocess

import numpy as np

COMMAND = os.environ.get("DAGMILL_COMMAND", "dagmill")


def dagmill(*arguments):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)


def as_rows(tensors, count):
    """Flattens each tensor's share of a row, and joins them."""
    columns = [np.asarray(tensor, np.float64).reshape(count, -1) for tensor in tensors]
    return np.concatenate(columns, axis=1)


def run(model, rows, *options):
    """Returns the outputs of the model at this path, which must be accepted."""
    inputs, outputs = model.with_suffix(".in.npy"), model.with_suffix(".out.npy")
    np.save(inputs, rows)
    result = dagmill("run", model, inputs, "-o", outputs, *options)
    assert result.returncode == 0, result.stderr
    return np.load(outputs)


def refusal(model, *options):
    """Returns the message with which the model at this path is refused."""
    result = dagmill("inspect", model, *options)
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stderr


def assert_close(got, want, tolerance=1e-4):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
