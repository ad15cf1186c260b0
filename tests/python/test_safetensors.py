"""Python's safetensors reads what dagmill writes, and the other way round."""

import json
import os
import subprocess

import numpy as np
import pytest

safetensors = pytest.importorskip("safetensors")
safetensors_numpy = pytest.importorskip("safetensors.numpy")

COMMAND = os.environ.get("DAGMILL_COMMAND", "dagmill")
ARCHITECTURE = {
    "dagmill": 1,
    "metadata": {"license": "MIT"},
    "inputs": 1,
    "parameters": [
        {"name": 'w["θ"]', "shape": [2, 3]},
        {"name": "empty", "shape": [0, 2]},
        {"name": "b"},
    ],
    "nodes": [{"id": "y", "args": [[1, "b"], ["x", 'w["θ"][4]']]}],
    "outputs": ["y"],
}


@pytest.fixture
def convert(tmp_path):
    """Converts the architecture with `theirs.safetensors`, and returns the two new files."""
    (tmp_path / "a.json").write_text(json.dumps(ARCHITECTURE))

    def run():
        options = "--checkpoint theirs.safetensors -o a.dagmill --save-checkpoint ours.safetensors"
        subprocess.run([COMMAND, "convert", "a.json", *options.split()], cwd=tmp_path, check=True)
        return tmp_path / "a.dagmill", tmp_path / "ours.safetensors"

    return run


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_checkpoints_pass_both_ways(dtype, convert, tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    torch.manual_seed(0)
    tensors = {
        parameter["name"]: torch.randn(parameter.get("shape", []), dtype=getattr(torch, dtype))
        for parameter in ARCHITECTURE["parameters"]
    }
    save_file(tensors, tmp_path / "theirs.safetensors", {"license": "CC0-1.0"})

    with safetensors.safe_open(convert()[1], "numpy") as ours:
        assert ours.metadata() == {"license": "CC0-1.0"}
        assert set(ours.keys()) == set(tensors)
        for name, tensor in tensors.items():
            want = (tensor if dtype == "float64" else tensor.float()).numpy()
            np.testing.assert_array_equal(ours.get_tensor(name), want, strict=True)


def test_a_binary_architecture_survives_being_saved_again(convert, tmp_path):
    tensors = {p["name"]: np.full(p.get("shape", []), 3.0) for p in ARCHITECTURE["parameters"]}
    safetensors_numpy.save_file(tensors, tmp_path / "theirs.safetensors")
    architecture, checkpoint = convert()

    arrays = safetensors_numpy.load_file(architecture)
    assert json.loads(arrays["description"].tobytes())["metadata"] == {"license": "MIT"}
    again = tmp_path / "again.safetensors"
    safetensors_numpy.save_file(arrays, again, {"dagmill.architecture": "1"})

    arguments = [COMMAND, "run", again, "-", "--checkpoint", checkpoint]
    assert float(subprocess.check_output(arguments, input=b"2\n")) == 9
