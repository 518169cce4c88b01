"""Search methods that Optuna lacks. Each is a pure function of the completed trials, so a study can be resumed."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import norm
from sklearn.ensemble import ExtraTreesRegressor

from sectorcast.utils.arrays import Floats, Ints

POPULATION_SIZE = 8
# Parameters of the sparrow search algorithm.
PRODUCER_COUNT = 2
SCOUT_PROBABILITY = 0.2
SAFETY_THRESHOLD = 0.8
# The search radius of the fruit fly algorithm decays geometrically between these values.
INITIAL_RADIUS = 1.0
FINAL_RADIUS = 0.1
SURROGATE_CANDIDATE_COUNT = 1000


class Trials(NamedTuple):
    """Completed trials. `points` has shape (trials, parameters), with values from -1 to 1. Losses are minimized."""

    numbers: Ints
    points: Floats
    losses: Floats

    def select_earlier_generations(self, trial_number: int) -> Trials:
        is_earlier = self.numbers < trial_number // POPULATION_SIZE * POPULATION_SIZE
        return Trials(self.numbers[is_earlier], self.points[is_earlier], self.losses[is_earlier])


# `propose(trials, trial_number, budget, rng)` returns the next point. `budget` is the total number of trials.
Propose = Callable[[Trials, int, int, np.random.Generator], Floats]


def propose_sparrow(trials: Trials, trial_number: int, budget: int, rng: np.random.Generator) -> Floats:
    """Sparrow search: move individual `trial_number % POPULATION_SIZE` from the best point that it has evaluated."""
    numbers, points, losses = trials.select_earlier_generations(trial_number)
    individuals = numbers % POPULATION_SIZE
    individual = trial_number % POPULATION_SIZE
    if individual not in individuals:
        return _sample_uniform_point(trials, rng)
    loss_order = np.argsort(losses, kind="stable")
    # The best trial of each individual, in order of increasing loss.
    ranked = loss_order[np.sort(np.unique(individuals[loss_order], return_index=True)[1])]
    rank = 1 + individuals[ranked].tolist().index(individual)
    current, best, worst = points[ranked[[rank - 1, 0, -1]]]
    if rng.random() < SCOUT_PROBABILITY:
        if rank > 1:
            return best + rng.normal(size=len(current)) * np.abs(current - best)
        # The published rule divides by a difference of losses. That is omitted, so the step is independent of units.
        return current + rng.uniform(-1, 1) * np.abs(current - worst)
    if rank <= PRODUCER_COUNT:
        if rng.random() < SAFETY_THRESHOLD:
            generation_count = -(-budget // POPULATION_SIZE)
            return current * np.exp(-rank / (rng.uniform(1e-9, 1) * generation_count))
        return current + rng.normal()
    if rank > POPULATION_SIZE / 2:
        return rng.normal() * np.exp((worst - current) / rank**2)
    return best + np.mean(np.abs(current - best) * rng.choice([-1, 1], len(current)))


def propose_fruit_fly(trials: Trials, trial_number: int, budget: int, rng: np.random.Generator) -> Floats:
    """Fruit fly search: sample around the best point of earlier generations, within a shrinking radius."""
    _, points, losses = trials.select_earlier_generations(trial_number)
    if not len(losses):
        return _sample_uniform_point(trials, rng)
    elapsed_trials = (trial_number - POPULATION_SIZE) // POPULATION_SIZE * POPULATION_SIZE
    progress = min(elapsed_trials / max(budget - POPULATION_SIZE, 1), 1)
    radius = INITIAL_RADIUS * (FINAL_RADIUS / INITIAL_RADIUS) ** progress
    return points[losses.argmin()] + radius * _sample_uniform_point(trials, rng)


def propose_tree_surrogate(trials: Trials, trial_number: int, budget: int, rng: np.random.Generator) -> Floats:
    """Return the candidate with the highest expected improvement under a forest fitted to the ranks of the losses."""
    if len(trials.losses) < POPULATION_SIZE:
        return _sample_uniform_point(trials, rng)
    ranks = trials.losses.argsort().argsort()
    forest = ExtraTreesRegressor(40, random_state=int(rng.integers(2**31))).fit(trials.points, ranks)
    shape = SURROGATE_CANDIDATE_COUNT, trials.points.shape[1]
    near_best = trials.points[ranks.argmin()] + rng.normal(0, 0.25, shape)
    candidates = np.vstack([rng.uniform(-1, 1, shape), near_best.clip(-1, 1)])
    predictions = np.array([tree.predict(candidates) for tree in forest.estimators_])
    # The best rank so far is zero.
    improvement = -predictions.mean(axis=0)
    deviation = predictions.std(axis=0) + 1e-9
    z_score = improvement / deviation
    return candidates[(improvement * norm.cdf(z_score) + deviation * norm.pdf(z_score)).argmax()]


def propose_grid(trials: Trials, trial_number: int, budget: int, rng: np.random.Generator) -> Floats:
    """Visit the coarsest uniform grid with at least `budget` cells, shuffled so that any prefix is unbiased."""
    levels = [1] * trials.points.shape[1]
    for axis in itertools.cycle(range(len(levels))):
        if np.prod(levels) >= budget:
            break
        levels[axis] += 1
    cell_order = np.random.default_rng(0).permutation(int(np.prod(levels)))
    cell = np.unravel_index(cell_order[trial_number % budget], levels)
    return (2 * np.array(cell) + 1) / np.array(levels) - 1


def _sample_uniform_point(trials: Trials, rng: np.random.Generator) -> Floats:
    return rng.uniform(-1, 1, (int(trials.points.shape[1]),))
