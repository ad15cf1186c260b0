"""The examples run, and do what they say."""

import re

import pytest


@pytest.fixture
def example(run_python, root):
    def run(name, *arguments):
        source = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
        return run_python(source, root / "examples" / name, *arguments)

    return run


def figure(pattern, output):
    return float(re.search(pattern.replace("#", r"([-+.e\d]+)"), output)[1])


def test_evolve_digits(example):
    pytest.importorskip("neat"), pytest.importorskip("sklearn")
    output = example("evolve_digits.py", "--generations", 8)
    assert figure("generation 8: least loss #", output) < figure("least loss #", output) - 0.05
    assert figure("accuracy #", output) > 0.2  # Chance gives 0.1.


def test_balance_pole(example):
    assert figure("lasts # of 500 steps", example("balance_pole.py")) > 450


def test_prune_and_run(example):
    for library in ["torch", "onnxscript", "sklearn"]:
        pytest.importorskip(library)
    output = example("prune_and_run.py")
    assert figure("evaluates # of", output) <= 0.101 * figure("of # edges", output)
    assert figure("from PyTorch #", output) < 1e-4
    assert figure("unseen digits #", output) > 0.9


def test_fit_curve(example, tmp_path):
    pytest.importorskip("matplotlib")
    output = example("fit_curve.py", tmp_path / "curve.png")
    errors = [figure(f"width {width}: mean squared error #", output) for width in (1, 4, 16)]
    assert errors[0] > errors[1] > 20 * errors[2]
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_fine_tune_digits(example):
    pytest.importorskip("sklearn")
    output = example("fine_tune_digits.py")
    dense, pruned, tuned = (
        figure(f"{stage}: accuracy #", output) for stage in ("dense", "pruned", "fine-tuned")
    )
    assert pruned < dense - 0.1 < dense - 0.03 < tuned
    assert figure("fine-tuned: .* with # ", output) < 0.12 * figure("dense: .* with # ", output)
