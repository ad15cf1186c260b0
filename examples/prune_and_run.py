"""Trains a PyTorch model, prunes 90% of its weights, exports it to ONNX and runs it with dagmill.

Needs PyTorch, onnxscript and scikit-learn, which bundles the UCI digits of E. Alpaydin and
C. Kaynak.
"""

import functools
import tempfile
import timeit
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.utils import prune

import dagmill


def train(network: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(300):
        batch = torch.randint(len(images), (64,))
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
        optimizer.step()


def main() -> None:
    torch.manual_seed(0)
    pixels, digits = load_digits(return_X_y=True)
    images, labels = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(digits)
    network = nn.Sequential(
        nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    )

    train(network, images[::2], labels[::2])
    weights = [(layer, "weight") for layer in network if isinstance(layer, nn.Linear)]
    prune.global_unstructured(weights, prune.L1Unstructured, amount=0.9)
    train(network, images[::2], labels[::2])
    for layer, name in weights:
        prune.remove(layer, name)

    # The file is dense, and frozen at one row. dagmill finds the zeros and takes any batch.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "digits.onnx"
        torch.onnx.export(network.eval(), (images[:1],), path, verbose=False)
        model = dagmill.load(path)
    facts = model.inspect()
    print(f"dagmill evaluates {facts['edges_kept']} of {facts['edges_stored']} edges")

    with torch.inference_mode():
        print(
            f"largest difference from PyTorch {(model(images) - network(images)).abs().max():.1e}"
        )
        for name, run in {"PyTorch": network, "dagmill": model}.items():
            seconds = min(timeit.repeat(functools.partial(run, images), number=1, repeat=20))
            print(f"{name} takes {seconds * 1e3:.2f} ms for {len(images)} rows")
    print(f"accuracy on unseen digits {model.loss(images[1::2], labels[1::2], 'accuracy'):.3f}")


if __name__ == "__main__":
    main()
