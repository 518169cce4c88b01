"""Runs a search as an Optuna study, with its trials evaluated on the workers."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from sectorcast.utils.errors import InputError, SectorcastError
from sectorcast_train.training.loop import DivergedError
from sectorcast_train.tuning import searches
from sectorcast_train.tuning.space import Parameters, SearchSpace, decode_point, encode_parameters
from sectorcast_train.workers import IN_PROCESS, Workers

# Trials are proposed in batches whose size is independent of the worker count, so that the result is too.
DEFAULT_BATCH_SIZE = 4
_CUSTOM_METHODS: dict[str, searches.Propose] = {
    "sparrow": searches.propose_sparrow,
    "fruit-fly": searches.propose_fruit_fly,
    "forest": searches.propose_tree_surrogate,
    "grid": searches.propose_grid,
}
SEARCH_METHODS = (*_CUSTOM_METHODS, "gaussian-process", "random")
optuna.logging.set_verbosity(optuna.logging.WARNING)


class HypercubeSampler(optuna.samplers.BaseSampler):
    """Adapts a `Propose` function to Optuna's sampler interface."""

    def __init__(self, propose: searches.Propose, space: SearchSpace, budget: int, seed: int) -> None:
        self._propose = propose
        self._space = space
        self._budget = budget
        self._seed = seed

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return dict(self._space)

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Any) -> dict[str, Any]:
        completed = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        points = np.array([encode_parameters(previous.params, self._space) for previous in completed])
        trials = searches.Trials(
            np.array([previous.number for previous in completed], int),
            points.reshape(len(completed), len(self._space)),
            np.array([previous.value for previous in completed], float),
        )
        point = self._propose(trials, trial.number, self._budget, np.random.default_rng([self._seed, trial.number]))
        return decode_point(point, self._space)

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: Any
    ) -> Any:
        raise ValueError(f"parameter {param_name!r} is not in the search space {list(self._space)}")


def create_sampler(method: str, space: SearchSpace, budget: int, seed: int) -> optuna.samplers.BaseSampler:
    if method == "random":
        return optuna.samplers.RandomSampler(seed)
    if method == "gaussian-process":
        return optuna.samplers.GPSampler(seed=seed, n_startup_trials=searches.POPULATION_SIZE)
    return HypercubeSampler(_CUSTOM_METHODS[method], space, budget, seed)


def open_study(file: Path, name: str) -> optuna.Study:
    """Create or load the study `name` in `file`, an Optuna journal that Optuna's own tools can read."""
    try:
        storage = JournalStorage(JournalFileBackend(str(file)))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot open {file} as a study journal: {error}", "--out") from None
    return optuna.create_study(storage=storage, study_name=name, load_if_exists=True)


def run_search(
    study: optuna.Study,
    method: str,
    space: SearchSpace,
    compute_loss: Callable[..., float],
    arguments: Sequence[Any],
    budget: int,
    seed: int = 0,
    batch_size: int = DEFAULT_BATCH_SIZE,
    workers: Workers = IN_PROCESS,
) -> Iterator[FrozenTrial]:
    """Evaluate `compute_loss(parameters, *arguments)` until `study` has `budget` trials. Yield each finished trial."""
    broadcast_arguments = list(map(workers.broadcast, arguments))
    # A trial that was interrupted before all its parameters were sampled cannot be resumed.
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        if trial.params.keys() != space.keys():
            _fail_trial(study, trial)
    # Other interrupted trials are evaluated first.
    batch = study.get_trials(states=[TrialState.RUNNING]) or _ask_batch(study, method, space, budget, seed, batch_size)
    while batch:
        tasks = [(compute_loss, trial.params, *broadcast_arguments) for trial in batch]
        for trial, loss in zip(batch, workers.map(_evaluate_trial, tasks, None, len(tasks)), strict=True):
            yield study.tell(trial.number, loss) if math.isfinite(loss) else _fail_trial(study, trial)
        batch = _ask_batch(study, method, space, budget, seed, batch_size)
    if not study.get_trials(states=[TrialState.COMPLETE]):
        raise SectorcastError(f"none of the {len(study.trials)} trials gave a finite loss")


def _ask_batch(
    study: optuna.Study, method: str, space: SearchSpace, budget: int, seed: int, batch_size: int
) -> list[FrozenTrial]:
    first_number = sum(trial.state != TrialState.WAITING for trial in study.get_trials(deepcopy=False))
    end_number = min((first_number // batch_size + 1) * batch_size, budget)
    # Reseed for each batch, so that a resumed study proposes the same trials as an uninterrupted one.
    batch_seed = int(np.random.default_rng([seed, first_number]).integers(2**31))
    study.sampler = create_sampler(method, space, budget, batch_seed)
    numbers = [study.ask(dict(space)).number for _ in range(first_number, end_number)]
    return [trial for trial in study.trials if trial.number in numbers]


def _fail_trial(study: optuna.Study, trial: FrozenTrial) -> FrozenTrial:
    return study.tell(trial.number, state=TrialState.FAIL)


def _evaluate_trial(compute_loss: Callable[..., float], parameters: Parameters, *arguments: Any) -> float:
    """Return the loss, or NaN if training diverges."""
    try:
        return compute_loss(parameters, *arguments)
    except DivergedError:
        return math.nan
