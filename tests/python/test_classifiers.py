"""Losses and training of imported models whose outputs hold a label."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from onnx_support import dagmill as command
from onnx_support import normal, require, run, writer

import dagmill

write = pytest.fixture(writer, name="write")
Write = Callable[..., Path]

SIGNATURE = "(float[N,4] x) => (int64[N] label, float[N,?] p)"
SCORES = "z = Gemm(x, w, b) "
PICK = " i = ArgMax<axis=1, keepdims=0>({}) label = Gather(classes, i)"
EXTRACT = " l = ai.onnx.ml.ArrayFeatureExtractor(classes, i) label = Squeeze(l, first)"
SHARES = " t = ReduceSum(s, axes) p = Div(s, t)"


def linear(transform: str, coefficients: Any, labels: list[int]) -> str:
    intercepts = coefficients[:, 0].tolist()
    return (
        f'ai.onnx.ml.LinearClassifier<post_transform="{transform}", classlabels_ints={labels},'
        f"coefficients={coefficients.ravel().tolist()}, intercepts={intercepts}>(x)"
    )


# Each gives the probabilities of its classes as p.
FORMS = {
    "softmax": (3, SCORES + "p = Softmax(z)" + PICK.format("p")),
    "label of logits": (3, SCORES + "p = Softmax(z)" + PICK.format("z")),
    "least cost": (
        3,
        SCORES + "c = Neg(z) p = Softmax(z)" + PICK.format("c").replace("Max", "Min"),
    ),
    "binary": (
        1,
        SCORES + "s = Sigmoid(z) r = Sub(unity, s) p = Concat<axis=1>(r, s)"
        " i = ArgMax<axis=1, keepdims=0>(p)" + EXTRACT,
    ),
    "one against the rest": (3, SCORES + "s = Sigmoid(z)" + SHARES + PICK.format("s")),
    "shares": (3, SCORES + "s = Softplus(z)" + SHARES + PICK.format("p")),
    "vote": (
        3,
        SCORES + "s = Softmax(z) n = Add(z, z) r = Softmax(n) p = Mean(s, s, r)" + PICK.format("p"),
    ),
    "linear": (3, "label, p = " + linear("SOFTMAX", normal(3, 4), [9, -1, 4])),
    "linear binary": (1, "label, p = " + linear("LOGISTIC", normal(1, 4), [9, -1])),
    "linear mirrored": (1, "label, p = " + linear("LOGISTIC", [[-1], [1]] * normal(4), [9, -1])),
    "weighted vote": (
        3,
        SCORES
        + "s = Softmax(z) h = Mul(s, half) p = Add(h, h) i = ArgMax<axis=1, keepdims=0>(p)"
        + EXTRACT,
    ),
    "linear logistic": (
        3,
        "label, s = "
        + linear("LOGISTIC", normal(3, 4), [9, -1, 4])
        + ' p = ai.onnx.ml.Normalizer<norm="L1">(s)',
    ),
}


def classifier(
    write: Write, name: str, labels: tuple[int, ...] = (9, -1, 4), gain: int = 1
) -> Path:
    width, body = FORMS[name]
    arrays = {"w": gain * normal(4, width), "b": normal(width), "unity": np.float32(1)}
    arrays["half"] = np.float32([0.5])
    return write(SIGNATURE, body, classes=labels[: max(width, 2)], axes=[1], first=[0], **arrays)


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("name", FORMS)
def test_losses_are_those_of_the_label_and_the_probabilities(
    write: Write, name: str, device: Any
) -> None:
    model = dagmill.load(classifier(write, name), device=device, precision="float64")
    x = normal(200, 4)
    y = model(x)
    classes = np.array(model.architecture.classes)
    indices = np.arange(200) % len(classes)
    one_hot = np.eye(len(classes))[indices]
    for targets in [classes[indices], one_hot]:
        assert model.loss(x, targets, "accuracy") == np.mean(y[:, 0] == classes[indices])
        entropy = -np.log(y[:, 1:][one_hot == 1]).mean()
        assert model.loss(x, targets, "cross_entropy") == pytest.approx(entropy, 1e-9)


@pytest.mark.parametrize("name", FORMS)
def test_training_learns_the_labels_and_leaves_probabilities(write: Write, name: str) -> None:
    model = dagmill.load(classifier(write, name))
    x = normal(400, 4)
    classes = np.array(model.architecture.classes)
    targets = classes[x[:, : len(classes)].argmax(1)]
    model.fit(x, targets, "cross_entropy", epochs=60, learning_rate=0.05)
    y = model(x)
    assert np.mean(y[:, 0] == targets) > 0.95
    np.testing.assert_allclose(y[:, 1:].sum(1), 1, atol=1e-5)


@pytest.mark.parametrize("name", ["softmax", "binary", "one against the rest"])
def test_a_row_that_is_confidently_wrong_is_still_learned(write: Write, name: str) -> None:
    model = dagmill.load(classifier(write, name, gain=1000))
    x = normal(50, 4)
    wrong = np.where(model(x)[:, 0] == 9, -1, 9)
    before = model.loss(x, wrong, "cross_entropy")
    assert 100 < before < np.inf
    assert model.fit(x, wrong, "cross_entropy", learning_rate=100, epochs=50)[-1] < before / 4


def test_a_shifted_label_needs_no_scores_beside_it(write: Write) -> None:
    body = SCORES + "i = ArgMax<axis=1>(z) label = Add(i, one)"
    path = write("(float[N,4] x) => (int64[N,1] label)", body, w=normal(4, 3), b=normal(3), one=1)
    model, x = dagmill.load(path), normal(20, 4)
    assert model.architecture.classes == [1, 2, 3]
    assert model.loss(x, model(x), "accuracy") == 1


def test_columns_of_classes_are_matched_by_their_labels(write: Write) -> None:
    model, x = dagmill.load(classifier(write, "softmax")), normal(60, 4)
    dummies = require("pandas").get_dummies(model(x)[:, 0].astype(int))
    dummies = dummies.reindex(columns=[-1, 4, 9], fill_value=False)
    assert model.loss(x, dummies, "accuracy") == 1


def test_labels_that_are_no_single_choice_are_refused(write: Write) -> None:
    body = SCORES + "p = Sigmoid(z) g = Greater(z, b) label = Cast<to=7>(g)"
    signature = "(float[N,4] x) => (int64[N,3] label, float[N,3] p)"
    model = dagmill.load(write(signature, body, w=normal(4, 3), b=normal(3)))
    with pytest.raises(dagmill.InputError, match="several labels"):
        model.loss(normal(2, 4), [0, 1], "accuracy")
    with pytest.raises(dagmill.InputError, match="several labels"):
        model.fit(normal(2, 4), [0, 1], "cross_entropy")


def test_a_checkpoint_for_other_classes_is_refused(write: Write) -> None:
    other = dagmill.load(classifier(write, "softmax", (1, 2, 3))).checkpoint
    with pytest.raises(dagmill.InputError, match="made with another"):
        dagmill.load(classifier(write, "softmax"), other)


@pytest.mark.parametrize("suffix", [".json", ".dagmill"])
def test_classes_survive_saving_and_train_through_the_command(
    write: Write, tmp_path: Path, suffix: str
) -> None:
    model, x = dagmill.load(classifier(write, "binary")), normal(400, 4)
    targets = np.where(x[:, 0] > x[:, 1], 9, -1)
    want = model.loss(x, targets, "cross_entropy")
    path, weights = tmp_path / f"saved{suffix}", tmp_path / "weights.safetensors"
    model.save(path, weights)
    for copy in [dagmill.load(path, weights), pickle.loads(pickle.dumps(model))]:
        assert copy.loss(x, targets, "cross_entropy") == want

    files = [tmp_path / name for name in ["x.npy", "targets.npy", "tuned.npy"]]
    np.save(files[0], x)
    np.save(files[1], targets)
    options = ["--checkpoint", weights, "--learning-rate", 0.05, "--epochs", 60]
    result = command("train", path, *files[:2], "-o", files[2], *options)
    assert result.returncode == 0, result.stderr
    assert np.mean(run(path, x, "--checkpoint", files[2])[:, 0] == targets) > 0.95
