"""A value of an integer input is computed with exactly, or refused."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from onnx_support import dagmill as command
from onnx_support import require, writer

import dagmill

write = pytest.fixture(writer, name="write")

CAUSE = "row 1 .*input 'end': the integer 1700000030 would be rounded to 1700000000 in float32"
FORMS: dict[str, Callable[[Any], Any]] = {
    "integers": lambda rows: rows,
    "doubles": np.float64,
    "list": lambda rows: rows.tolist(),
    "dict": lambda rows: {"end": rows[:, 1], "start": rows[:, 0]},
    "frame": lambda rows: require("pandas").DataFrame(rows[:, ::-1], columns=["end", "start"]),
    "arrow": lambda rows: require("pyarrow").table({"start": rows[:, 0], "end": rows[:, 1]}),
    "tensor": lambda rows: require("torch").tensor(rows),
    "sparse": lambda rows: require("scipy.sparse").csr_array(rows),
}


@pytest.fixture
def path(write: Callable[..., Path]) -> Path:
    body = "d = Sub(end, start) c = Cast<to=1>(d) y = Mul(c, w)"
    return write("(int64[N] start, int64[N] end) => (float[N] y)", body, w=np.float32([1]))


def rows_from(start: int) -> Any:
    return np.array([[2**40, 2**40], [start, start + 30]])


@pytest.mark.parametrize("form", FORMS)
def test_python_refuses_only_what_it_would_round(path: Path, form: str) -> None:
    def result(model: Any, start: int) -> list[float]:
        y = model(FORMS[form](rows_from(start)))
        return np.ravel(y["y"] if form == "dict" else y).tolist()

    model = dagmill.load(path)
    wide = model.to(precision="float64")
    assert result(model, 2**24 - 30) == result(wide, 1_700_000_000) == [0, 30]
    x = FORMS[form](rows_from(1_700_000_000))
    for use in [model.loss, model.gradient, model.fit, lambda x, _: model(x)]:
        with pytest.raises(dagmill.InputError, match=CAUSE):
            use(x, [0, 30])
    if form != "doubles":
        with pytest.raises(dagmill.InputError, match="even float64"):
            result(wide, 2**60 + 1)


def test_a_large_sparse_matrix_is_checked_to_its_end(path: Path) -> None:
    rows = require("scipy.sparse").coo_array(([1_700_000_030], ([2_999_999], [1])))
    with pytest.raises(dagmill.InputError, match="row 2999999 "):
        dagmill.load(path)(rows)


def test_a_population_checks_each_members_integers(path: Path, write: Callable[..., Path]) -> None:
    model = dagmill.load(path)
    reals = dagmill.load(
        write("(float[N] end, float[N] start) => (float[N] y)", "y = Sub(end, start)")
    )
    with pytest.raises(dagmill.InputError, match=CAUSE):
        dagmill.Population([reals, model])(rows_from(1_700_000_000)[:, ::-1])


@pytest.mark.parametrize("saved", [".onnx", ".json", ".dagmill"])
@pytest.mark.parametrize("suffix", [".csv", ".npy"])
def test_the_command_names_the_place(path: Path, suffix: str, saved: str) -> None:
    rows, weights = path.with_name("rows" + suffix), path.with_name("weights.npy")
    model = dagmill.load(path)
    model.checkpoint.save(weights)
    if saved != ".onnx":
        model.architecture.save(path := path.with_suffix(saved))

    def run(start: int, *options: str) -> Any:
        if suffix == ".npy":
            np.save(rows, rows_from(start))
        else:
            np.savetxt(rows, rows_from(start), "%d", ",")
        return command("run", path, rows, "--checkpoint", weights, *options)

    assert run(100).stdout.split() == ["0", "30"]
    assert run(1_700_000_000, "--precision", "float64").stdout.split() == ["0", "30"]
    refused = run(1_700_000_000)
    assert refused.returncode == 1
    assert f"{rows}: row 1 (counting from 0), input 'end': the integer 1700000030" in refused.stderr
    assert "even float64" in run(2**60 + 1, "--precision", "float64").stderr
