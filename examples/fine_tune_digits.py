"""Prunes 90% of a digits classifier's weights, and wins back its accuracy by fine-tuning the rest.

Needs scikit-learn, which bundles the UCI digits of E. Alpaydin and C. Kaynak.
"""

import numpy as np
from sklearn.datasets import load_digits

import dagmill


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    seen, unseen = (pixels[::2] / 16, labels[::2]), (pixels[1::2] / 16, labels[1::2])

    def report(stage: str, model: dagmill.Model) -> None:
        accuracy = model.loss(unseen[0], unseen[1], "accuracy")
        print(f"{stage}: accuracy {accuracy:.3f} with {np.count_nonzero(model.theta)} parameters")

    model = dagmill.Model(dagmill.mlp([64, 128, 64, 10]))
    model.fit(*seen, "cross_entropy", epochs=40, learning_rate=3e-3)
    report("dense", model)

    assert model.checkpoint is not None
    pruned = dict(model.checkpoint)
    for name, values in pruned.items():
        if name.endswith("weight"):
            pruned[name] = values * (abs(values) > np.quantile(abs(values), 0.9))
    model.set_checkpoint(pruned)
    model = model.with_keep_zeros()  # An imported pruned model does so by itself.
    report("pruned", model)

    model.fit(*seen, "cross_entropy", epochs=60, learning_rate=1e-2)
    report("fine-tuned", model)


if __name__ == "__main__":
    main()
