"""The standard's own node tests, from the installed onnx package.

A test's real-valued inputs stay inputs; shapes, axes, indices and other settings become
initializers, as they are in an exported model.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from onnx_support import as_rows, assert_close, run

onnx = pytest.importorskip("onnx")

DATA = Path(onnx.__file__).parent / "backend/test/data/node"
DOCUMENT = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
OPERATORS = set(re.findall(r"\w+", DOCUMENT.split("## Operators")[1].split("\n\n")[1]))

# The real-valued inputs that are settings, by their place.
SETTINGS = {"Resize": {1, 2}, "Upsample": {1}, "Dropout": {1}}
ONLY_CONSTANTS = {"Floor", "Ceil", "Round", "Mod", "Range"}
TYPES = {*range(1, 8), *range(9, 14)}  # Integers, bool, float16, float32 and float64.

LEFT_OUT = {
    "training mode": "training",
    "MaxPool's indices": "with_argmax",
    "Resize's options": "antialias|crop_and_resize|not_larger|not_smaller",
    "corners aligned to a fractional size": "downsample_scales_.*_align_corners",
    "NaN turned into a number": "isnan",
    "an integer to a real power": "pow_types_int.._float",
    "a diagonal in Einsum": "einsum_batch_diagonal",
}


def read_tensors(folder, kind, count):
    paths = (folder / f"test_data_set_0/{kind}_{i}.pb" for i in range(count))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def reason_to_leave_out(name, model):
    graph = model.graph
    for reason, pattern in LEFT_OUT.items():
        if re.search(pattern, name):
            return reason
    if any(opset.domain == "" and opset.version < 7 for opset in model.opset_import):
        return "an opset before 7"
    types = [port.type.tensor_type for port in [*graph.input, *graph.output]]
    if any(tensor.elem_type not in TYPES for tensor in types):
        return "another type"
    outputs = types[len(graph.input) :]
    if all(any(extent.dim_value == 0 for extent in tensor.shape.dim) for tensor in outputs):
        return "no output values"
    return None


def find_cases():
    """The tests whose operators are all listed in the documentation, by why they are left out."""
    cases = {}
    for folder in sorted(DATA.iterdir()):
        model = onnx.load(folder / "model.onnx")
        if all(node.op_type in OPERATORS for node in model.graph.node):
            cases.setdefault(reason_to_leave_out(folder.name, model), []).append(folder.name)
    return cases


CASES = find_cases()


@pytest.mark.parametrize("name", CASES[None])
def test_node(name, tmp_path):
    model = onnx.load(DATA / name / "model.onnx")
    graph, node = model.graph, model.graph.node[0]
    settings = {node.input[i] for i in SETTINGS.get(node.op_type, ()) if i < len(node.input)}
    inputs = [np.zeros(0)]
    arrays = read_tensors(DATA / name, "input", len(graph.input))
    for port, array in zip(graph.input, arrays, strict=True):
        if array.dtype.kind != "f" or port.name in settings or node.op_type in ONLY_CONSTANTS:
            graph.initializer.append(onnx.numpy_helper.from_array(array, port.name))
        else:
            inputs.append(array)
    if not any(array.size for array in inputs):  # A row needs a column.
        graph.input.append(onnx.helper.make_tensor_value_info("unused", 1, [1]))
        inputs.append(np.zeros(1))
    onnx.save(model, tmp_path / "model.onnx")

    expected = read_tensors(DATA / name, "output", len(graph.output))
    is_half = any(array.dtype == np.float16 for array in expected)
    got = run(tmp_path / "model.onnx", as_rows(inputs, 1), "--batch-axis", "none")
    assert_close(got, as_rows(expected, 1), 2e-3 if is_half else 1e-4)
