import math
import tomllib
from itertools import islice

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution, IntDistribution

from sectorcast.utils.errors import InputError
from sectorcast_train.config import load_training_config
from sectorcast_train.training.loop import DivergedError
from sectorcast_train.tuning.space import decode_point, encode_parameters
from sectorcast_train.tuning.study import SEARCH_METHODS, open_study, run_search
from sectorcast_train.workers import open_workers
from support.commands import run_command
from support.route_fixtures import NORTH, SOUTH, build_flown_flights

SPACE = {"rate": FloatDistribution(1e-4, 1, log=True), "width": IntDistribution(1, 100), "x": FloatDistribution(-5, 5)}


def compute_quadratic_loss(parameters):
    """The minimum is far from the centre of `SPACE`, because sparrow search is biased towards the centre."""
    rate_term = (math.log10(parameters["rate"] / 1e-3) / 2) ** 2
    return rate_term + (parameters["width"] / 50 - 1.5) ** 2 + (parameters["x"] / 5 - 0.4) ** 2


def run_study(method, budget, seed=0, compute_loss=compute_quadratic_loss, study=None, **options):
    study = study or optuna.create_study()
    list(run_search(study, method, SPACE, compute_loss, (), budget, seed, **options))
    return study


def list_results(study):
    return [(trial.params, trial.value) for trial in study.trials]


def test_integer_decoding_is_uniform_and_round_trips():
    space = {"layers": IntDistribution(1, 3)}
    decoded = [decode_point(np.array([coordinate]), space) for coordinate in np.linspace(-1, 1, 300)]
    assert np.bincount([parameters["layers"] for parameters in decoded]).tolist() == [0, 100, 100, 100]
    assert all(decode_point(encode_parameters(parameters, space), space) == parameters for parameters in decoded)


@pytest.mark.parametrize(
    ("method", "budget", "seed_count"), [("sparrow", 160, 7), ("fruit-fly", 64, 5), ("forest", 32, 3)]
)
def test_method_beats_random_search(method, budget, seed_count):
    losses = [run_study(method, budget, seed).best_value for seed in range(seed_count)]
    random_losses = [run_study("random", budget, seed).best_value for seed in range(seed_count)]
    assert np.median(losses) < np.median(random_losses) / 2


def test_grid_search_visits_every_cell_once():
    trials = run_study("grid", 27).trials
    assert len({tuple(trial.params.values()) for trial in trials}) == 27
    assert sorted({trial.params["x"] for trial in trials}) == pytest.approx([-10 / 3, 0, 10 / 3])


@pytest.mark.parametrize("method", SEARCH_METHODS)
def test_resumed_study_equals_uninterrupted_study(method, tmp_path):
    trials = run_search(open_study(tmp_path / "study", "test"), method, SPACE, compute_quadratic_loss, (), 12)
    list(islice(trials, 6))
    resumed = run_study(method, 12, study=open_study(tmp_path / "study", "test"))
    assert list_results(resumed) == list_results(run_study(method, 12))


def test_diverged_trial_does_not_stop_the_search():
    def compute_unstable_loss(parameters):
        if parameters["rate"] > 0.01:
            raise DivergedError("learning rate too high")
        return compute_quadratic_loss(parameters)

    study = run_study("sparrow", 24, compute_loss=compute_unstable_loss)
    assert len(study.trials) == 24
    assert any(trial.value is None for trial in study.trials)


def test_local_workers_give_the_same_trials_as_one_process():
    def compute_loss(parameters):
        return parameters["x"] ** 2 + parameters["rate"]

    with open_workers(2) as workers:
        parallel = run_study("sparrow", 16, compute_loss=compute_loss, workers=workers)
    assert list_results(parallel) == list_results(run_study("sparrow", 16, compute_loss=compute_loss))


def test_invalid_scheduler_address_is_rejected():
    with (
        open_workers(scheduler="nonsense://127.0.0.1") as workers,
        pytest.raises(InputError, match="no Dask scheduler"),
    ):
        workers.broadcast(1)


@pytest.mark.parametrize("model", ["timing", "student", "delay", "trees"])
def test_tune_command_writes_best_parameters_to_config(model, tmp_path):
    options = "--simulated 9 --simulated-days 1.5 --effort 0.004 --from-scratch --workers 1"
    output = run_command(f"tune {model} {options} --search random --trials 2 --out {tmp_path}/best.toml")
    study_name = optuna.get_all_study_names(open_study(tmp_path / "best.study", "")._storage)[0]
    study = open_study(tmp_path / "best.study", study_name)
    assert study.trials[0].value != study.trials[1].value
    assert f"{study.best_value:.4f}" in output
    config = load_training_config(tmp_path / "best.toml")
    parameter_name, best_value = next(iter(study.best_params.items()))
    assert getattr(getattr(config, model), parameter_name.partition(".")[2]) == best_value


def test_more_trials_extend_the_study_and_keep_other_settings(tmp_path):
    build_flown_flights([NORTH, SOUTH, NORTH] * 40, days=10).write_parquet(tmp_path / "flights.parquet")
    (tmp_path / "config.toml").write_text("[timing]\nsteps = 77\n")
    options = f"--config {tmp_path}/config.toml --workers 1 --out {tmp_path}/best.toml"
    command = f"tune routes {tmp_path}/flights.parquet {options}"
    run_command(f"{command} --trials 2")
    first_journal = (tmp_path / "best.study").read_text()
    assert "3 trials" in run_command(f"{command} --trials 3")
    assert len((tmp_path / "best.study").read_text()) < 1.7 * len(first_journal)
    best = tomllib.loads((tmp_path / "best.toml").read_text())
    assert best["timing"] == {"steps": 77}
    assert "shrinkage_flights" in best["routes"]
