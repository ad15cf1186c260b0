"""Fits a curve with one hidden layer of sigmoids, at growing widths, and plots how the error falls.

Needs Matplotlib. Usage: python fit_curve.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import dagmill

WIDTHS = (1, 2, 4, 8, 16)


def main() -> None:
    x = np.linspace(-4, 4, 512, dtype=np.float32)[:, None]
    curve = np.sin(2.5 * x) * np.exp(-x * x / 8) + x / 5

    figure, (fits, errors) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    fits.plot(x, curve, color="0.8", linewidth=6, label="target")
    for width, color in zip(
        WIDTHS, plt.get_cmap("viridis")(np.linspace(0.9, 0, len(WIDTHS))), strict=True
    ):
        model = dagmill.Model(dagmill.mlp([1, width, 1], activation="sigmoid"))
        losses = model.fit(x, curve, epochs=1500, batch_size=128, learning_rate=0.03)
        losses += model.fit(x, curve, epochs=500, batch_size=128, learning_rate=0.003)
        print(f"width {width}: mean squared error {model.loss(x, curve):.2e}")
        fits.plot(x, model(x), color=color, linewidth=1.2, label=f"width {width}")
        errors.semilogy(losses, color=color, linewidth=0.8)

    fits.set(title="The fit", xlabel="x", ylabel="y")
    errors.set(
        title="The error, with smaller steps from epoch 1,500",
        xlabel="epoch",
        ylabel="mean squared error",
    )
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "fit_curve.png")


if __name__ == "__main__":
    main()
