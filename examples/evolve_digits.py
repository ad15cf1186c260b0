"""neat-python evolves a classifier of handwritten digits, with dagmill as its evaluator.

Needs neat-python and scikit-learn, which bundles the UCI digits of E. Alpaydin and C. Kaynak.
With `--evaluator neat-python` the same evolution runs on neat-python's own networks.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import neat
import numpy as np
import numpy.typing as npt
from sklearn.datasets import load_digits

import dagmill

Floats = npt.NDArray[np.float64]
Genomes = list[tuple[int, Any]]


def losses_by_dagmill(genomes: Genomes, config: Any, images: Floats, labels: Any) -> Floats:
    return np.asarray(dagmill.from_neat(genomes, config).loss(images, labels, "cross_entropy"))


def losses_by_neat_python(genomes: Genomes, config: Any, images: Floats, labels: Any) -> Floats:
    rows, losses = images.tolist(), []
    for _, genome in genomes:
        network = neat.nn.FeedForwardNetwork.create(genome, config)
        logits = np.array([network.activate(row) for row in rows])
        chosen = logits[np.arange(len(rows)), labels]
        losses.append(np.mean(np.logaddexp.reduce(logits, axis=1) - chosen))
    return np.array(losses)


def main() -> None:
    evaluators = {"dagmill": losses_by_dagmill, "neat-python": losses_by_neat_python}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generations", type=int, default=100)
    parser.add_argument("--evaluator", choices=evaluators, default="dagmill")
    arguments = parser.parse_args()

    pixels, labels = load_digits(return_X_y=True)
    images = pixels / 16 - 0.3
    config = neat.Config(
        neat.DefaultGenome,
        neat.DefaultReproduction,
        neat.DefaultSpeciesSet,
        neat.DefaultStagnation,
        str(Path(__file__).with_suffix(".ini")),
    )
    evaluation_seconds = []

    def set_fitness(genomes: Genomes, config: Any) -> None:
        start = time.process_time()
        losses = evaluators[arguments.evaluator](genomes, config, images, labels)
        # NaN flags a genome whose outputs overflowed.
        for (_, genome), loss in zip(genomes, np.nan_to_num(losses, nan=100), strict=True):
            genome.fitness = -float(loss)
        evaluation_seconds.append(time.process_time() - start)
        print(f"generation {len(evaluation_seconds)}: least loss {np.nanmin(losses):.4f}")

    population = neat.Population(config, seed=1)
    start = time.process_time()
    winner = population.run(set_fitness, arguments.generations)
    generation_seconds = (time.process_time() - start) / len(evaluation_seconds)

    print(
        f"a generation takes {generation_seconds * 1e3:.0f} ms of CPU time, "
        f"of which {np.mean(evaluation_seconds) * 1e3:.0f} ms build and run the networks"
    )
    print(f"accuracy {dagmill.from_neat(winner, config).loss(images, labels, 'accuracy'):.3f}")


if __name__ == "__main__":
    main()
