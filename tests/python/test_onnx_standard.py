"""The standard's own node tests, from the installed onnx package.

A test's real-valued inputs stay inputs; shapes, axes, indices and other settings become
initializers, as they are in an exported model.
"""

import copy
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx_support import REQUIRES_ALL, as_rows, assert_close, require, run

onnx = require("onnx")
node_tests = require("onnx.backend.test.case.node")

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
    "integers that would have to be rounded": "pow_types_int.._float|mean_integer",
    "a window's overhang counted as padding": "averagepool_3d_dilations_large.*_is_1_.*_is_True",
    "a diagonal in Einsum": "einsum_batch_diagonal",
}
IS_CURRENT = tuple(map(int, onnx.__version__.split(".")[:2])) >= (1, 24)
if not IS_CURRENT:
    LEFT_OUT["a superseded text"] = "qk_matmul_(bias|softcap)|downsample_scales_.*_align_corners"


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


def operators(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators(attribute.g)


def find_cases():
    """The tests whose operators are all listed in the documentation, by why they are left out."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some compute their expected values through an overflow.
        everything = node_tests.collect_testcases(None)
    cases = {}
    for case in everything:
        if OPERATORS.issuperset(operators(case.model.graph)):
            cases.setdefault(reason_to_leave_out(case.name, case.model), []).append(case)
    return cases


CASES = find_cases()


@pytest.mark.skipif(not (IS_CURRENT or REQUIRES_ALL), reason="onnx is older than 1.24")
def test_the_current_standard_is_tested():
    assert IS_CURRENT
    assert any("local_window" in case.name for case in CASES[None])


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def check(case, model, folder):
    graph, node = model.graph, model.graph.node[0]
    settings = {node.input[i] for i in SETTINGS.get(node.op_type, ()) if i < len(node.input)}
    arrays, expected = ([as_array(value) for value in part] for part in case.data_sets[0])
    inputs = [np.zeros(0)]
    for port, array in zip(graph.input, arrays, strict=True):
        if array.dtype.kind != "f" or port.name in settings or node.op_type in ONLY_CONSTANTS:
            graph.initializer.append(onnx.numpy_helper.from_array(array, port.name))
        else:
            inputs.append(array)
    if not any(array.size for array in inputs):  # A row needs a column.
        graph.input.append(onnx.helper.make_tensor_value_info("unused", 1, [1]))
        inputs.append(np.zeros(1))
    onnx.save(model, folder / "model.onnx")

    is_half = any(array.dtype == np.float16 for array in expected)
    got = run(folder / "model.onnx", as_rows(inputs, 1), "--batch-axis", "none")
    assert_close(got, as_rows(expected, 1), 2e-3 if is_half else 1e-4)


@pytest.mark.parametrize("case", CASES[None], ids=lambda case: case.name)
def test_node(case, tmp_path):
    check(case, copy.deepcopy(case.model), tmp_path)


def defaults_left_out(model):
    node, opset = model.graph.node[0], model.opset_import[0].version
    attributes = onnx.defs.get_schema(node.op_type, opset, node.domain).attributes
    given = {attribute.name for attribute in node.attribute}
    defaults = (attribute.default_value for attribute in attributes.values())
    return [default for default in defaults if default.name and default.name not in given]


@pytest.mark.parametrize(
    "case",
    [c for c in CASES[None] if len(c.model.graph.node) == 1 and defaults_left_out(c.model)],
    ids=lambda case: case.name,
)
def test_node_with_its_defaults_spelled_out(case, tmp_path):
    """An attribute that is not read is refused, so each of the standard's has to be read."""
    model = copy.deepcopy(case.model)
    model.graph.node[0].attribute.extend(defaults_left_out(model))
    check(case, model, tmp_path)
