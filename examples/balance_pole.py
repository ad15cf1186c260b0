"""An evolution strategy teaches a small network to balance a pole on a cart.

One architecture runs with a checkpoint for each candidate, and each candidate has its own cart.
A step of all the carts is one call, which skips the candidates whose poles have fallen.
"""

import numpy as np
import numpy.typing as npt

import dagmill

Floats = npt.NDArray[np.float32]

CANDIDATES = 256
STEPS = 500
NOISE = 0.2
LEARNING_RATE = 0.05


def advance(states: Floats, pushes: Floats) -> Floats:
    """Moves each [position, speed, angle, spin] on by 20 ms. A push of 1 is 10 newtons."""
    gravity, pole_mass, total_mass, half_length = 9.8, 0.1, 1.1, 0.5
    _, speed, angle, spin = states.T
    sin, cos = np.sin(angle), np.cos(angle)
    drive = (10 * pushes + pole_mass * half_length * spin**2 * sin) / total_mass
    inertia = half_length * (4 / 3 - pole_mass * cos**2 / total_mass)
    angular = (gravity * sin - cos * drive) / inertia
    linear = drive - pole_mass * half_length * angular * cos / total_mass
    return np.asarray(states + 0.02 * np.stack([speed, linear, spin, angular], axis=1))


def count_steps(policy: dagmill.Model, thetas: Floats, random: np.random.Generator) -> Floats:
    """How long each candidate keeps its pole up and its cart on the track."""
    states = random.uniform(-0.1, 0.1, (len(thetas), 4)).astype(np.float32)
    pushes = np.zeros((len(thetas), 1, 1), np.float32)
    running = np.ones(len(thetas), bool)
    steps = np.zeros(len(thetas), np.float32)
    for _ in range(STEPS):
        policy(states[:, None], checkpoints=thetas, active=running, out=pushes)
        states[running] = advance(states[running], pushes[running, 0, 0])
        running &= (abs(states[:, 0]) < 2.4) & (abs(states[:, 2]) < 0.21)
        steps += running
        if not running.any():
            break
    return steps


def main() -> None:
    random = np.random.default_rng(0)
    policy = dagmill.Model(dagmill.mlp([4, 16, 1], "tanh", "tanh"))
    theta = random.normal(0, 0.1, policy.parameter_count).astype(np.float32)

    for generation in range(1, 101):
        half = random.standard_normal((CANDIDATES // 2, theta.size), np.float32)
        noise = np.concatenate([half, -half])
        steps = count_steps(policy, theta + NOISE * noise, random)
        print(f"generation {generation}: {steps.mean():.0f} steps on average")
        if steps.mean() > 0.9 * STEPS:
            break
        advantages = (steps - steps.mean()) / (steps.std() + 1e-6)
        theta += LEARNING_RATE / NOISE * (advantages @ noise) / CANDIDATES

    trials = count_steps(policy, np.tile(theta, (100, 1)), random)
    print(f"the policy lasts {trials.mean():.0f} of {STEPS} steps")


if __name__ == "__main__":
    main()
