"""Writes small ONNX models, and runs them through the command."""

import importlib
import json
import os
import subprocess

import numpy as np
import pytest

COMMAND = os.environ.get("DAGMILL_COMMAND", "dagmill")
REQUIRES_ALL = os.environ.get("DAGMILL_REQUIRE_ALL") == "1"
RANDOM = np.random.default_rng(0)


def require(module):
    """Imports a module. Without it the tests skip, or fail if nothing may be skipped."""
    return importlib.import_module(module) if REQUIRES_ALL else pytest.importorskip(module)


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


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def writer(tmp_path):
    """For a fixture that saves a graph, with the arrays as initializers and after `edit(model)`."""
    onnx = require("onnx")

    def save(signature, body, opset=21, edit=None, **arrays):
        header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 1]>'
        model = onnx.parser.parse_model(f"{header} g {signature} {{ {body} }}")
        for name, array in arrays.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
        if edit:
            edit(model)
        path = tmp_path / "model.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    return save


def architecture(model):
    path = model.with_suffix(".json")
    result = dagmill("convert", model, "-o", path, "--save-checkpoint", model.with_suffix(".npy"))
    assert result.returncode == 0, result.stderr
    return json.loads(path.read_text())


def assert_close(got, want, tolerance=1e-4):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
