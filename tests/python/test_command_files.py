"""The command reads what NumPy, SciPy and pandas write, and they read what it writes."""

import io
import json
import os
import subprocess

import numpy as np
import pytest

COMMAND = os.environ.get("DAGMILL_COMMAND", "dagmill")
NAMES = ["a", "b", "c", "d"]
ROWS = np.random.default_rng(0).normal(size=(4, 4))


@pytest.fixture
def echo(tmp_path):
    """Runs a model whose outputs are its four inputs, and returns the command's output."""
    model = tmp_path / "echo.json"
    model.write_text(json.dumps({"dagmill": 1, "inputs": NAMES, "nodes": [], "outputs": NAMES}))

    def run(content, *options, precision="float64"):
        rows = tmp_path / "rows"
        rows.write_bytes(content)
        arguments = [COMMAND, "run", model, rows, "--precision", precision, *options]
        return subprocess.run(arguments, stdout=subprocess.PIPE, check=True).stdout

    return run


@pytest.fixture
def read_back(echo):
    """Saves rows with `write(file)`, and returns them as the command read them."""

    def run(write):
        file = io.BytesIO()
        write(file)
        return np.load(io.BytesIO(echo(file.getvalue(), "--output-format", "npy")))

    return run


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("kind", "?bhiqBHIQefdg")
def test_npy_in_every_dtype(read_back, kind, byte_order, order):
    values = (ROWS * 40).astype(np.int64) if kind in "?bhiqBHIQ" else ROWS
    rows = values.reshape(4, 2, 2).astype(np.dtype(kind).newbyteorder(byte_order), order=order)
    got = read_back(lambda file: np.save(file, rows))
    np.testing.assert_array_equal(got, rows.reshape(4, 4).astype(np.float64))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_in_every_version(read_back, version):
    got = read_back(lambda file: np.lib.format.write_array(file, ROWS, version))
    np.testing.assert_array_equal(got, ROWS)


def test_every_half_precision_number(read_back):
    rows = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(-1, 4)
    np.testing.assert_array_equal(read_back(lambda file: np.save(file, rows)), rows)


@pytest.mark.parametrize(
    "options", [{}, {"delimiter": ","}, {"header": "a b c d", "footer": "end"}]
)
def test_savetxt(read_back, options):
    np.testing.assert_array_equal(read_back(lambda file: np.savetxt(file, ROWS, **options)), ROWS)


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_loadtxt_reads_the_same_bits(echo, precision):
    rows = (ROWS * 10.0 ** np.arange(-30, 30, 15)).astype(precision)
    file = io.BytesIO()
    np.save(file, rows)
    text = echo(file.getvalue(), precision=precision)
    np.testing.assert_array_equal(np.loadtxt(io.BytesIO(text), precision, delimiter=","), rows)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
def test_mmwrite(read_back, symmetry, sparse):
    scipy = pytest.importorskip("scipy")
    rows = {"general": np.triu(ROWS), "symmetric": ROWS + ROWS.T, "skew-symmetric": ROWS - ROWS.T}[
        symmetry
    ]
    matrix = scipy.sparse.coo_matrix(rows) if sparse else rows
    got = read_back(lambda file: scipy.io.mmwrite(file, matrix, symmetry=symmetry, precision=17))
    np.testing.assert_array_equal(got, rows)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sep": ";", "decimal": ","},
        {"sep": "\t"},
        {"decimal": ","},
        {"quoting": 1},
        {"encoding": "utf-8-sig"},
    ],
)
def test_to_csv(read_back, options, named):
    frame = pytest.importorskip("pandas").DataFrame(ROWS, columns=NAMES if named else None)
    if named:
        frame = frame[NAMES[::-1]].assign(label='a "b",\nc')
    np.testing.assert_array_equal(read_back(lambda file: frame.to_csv(file, **options)), ROWS)
