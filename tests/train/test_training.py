import json

import pytest
import torch

from sectorcast.inference.bundle import PRETRAINED, load_bundle, read_manifest
from sectorcast.utils.errors import InputError, SectorcastError
from sectorcast_train import workers
from sectorcast_train.config import TrainingConfig, load_training_config
from sectorcast_train.training import loop
from sectorcast_train.training.run import choose_device
from support.builders import build_flight_table, format_time
from support.commands import run_command

TRAIN_FLOW_COMMAND = "train flow --simulated 13 --simulated-days 2 --effort 0.01 --workers 1"
TRAIN_DELAY_COMMAND = "train delay --simulated 9 --simulated 8 --simulated-days 2 --effort 0.03 --from-scratch"


def test_flow_is_fine_tuned_from_and_compared_with_the_bundled_model(tmp_path):
    output = run_command(f"{TRAIN_FLOW_COMMAND} --out {tmp_path}")
    networks = load_bundle(tmp_path).networks
    assert networks.keys() == read_manifest(PRETRAINED / "default").networks.keys()
    record = networks["flow"].record
    assert record.trained_on == "simulated traffic (seed 13), starting from default"
    metrics = record.validation
    # Training from scratch for so few steps would give a much higher RMSE.
    assert metrics["student_rmse"] < 1.05 * metrics["base_rmse"] < 0.9 * metrics["plan_count_rmse"]
    assert f"against {metrics['base_rmse']:.3f}" in output
    assert {file.suffix for file in tmp_path.iterdir()} == {".onnx", ".npz", ".json"}


@pytest.fixture(scope="module")
def delay_model(tmp_path_factory):
    """The directory of a trained model, and the command's output."""
    directory = tmp_path_factory.mktemp("delay")
    return directory, run_command(f"{TRAIN_DELAY_COMMAND} --workers 1 --out {directory}")


def test_trained_delay_model_beats_zero_baseline_using_queue_features(delay_model, tmp_path, monkeypatch):
    directory, output = delay_model
    assert all(name in output for name in ("CNN-LSTM ", "TCN-LSTM ", "CNN-LSTM-ATT", "TCN-LSTM-ATT", "LightGBM"))
    monkeypatch.chdir(tmp_path)
    command = f"backtest delay --simulated 19 --simulated-days 1 --times 12 --workers 1 --model {directory} --json"
    report = json.loads(run_command(command))
    assert report["simulated"]
    assert report["scores"]["served"]["rmse"] < 0.75 * report["scores"]["zero"]["rmse"]
    assert {"queue_delay", "issued_delay"} & set(list(report["importance"])[:2])


def test_worker_failure_and_interruption_do_not_change_the_model(delay_model, cluster, tmp_path, monkeypatch):
    get_result = workers._get_result
    step_ranges = []

    def kill_worker_and_get_result(future):
        cluster.workers[0].kill()
        return get_result(future)

    def interrupt_second_loop(steps, description):
        step_ranges.append(steps)
        for step in steps:
            if len(step_ranges) == 2 and step == 30:
                raise KeyboardInterrupt
            yield step

    monkeypatch.setattr(workers, "_get_result", kill_worker_and_get_result)
    monkeypatch.setattr(loop, "track_progress", interrupt_second_loop)
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0.02)
    command = f"{TRAIN_DELAY_COMMAND} --scheduler {cluster.address} --out {tmp_path}"
    with pytest.raises(AssertionError):
        run_command(command)
    assert cluster.workers[0].wait()
    assert [file.name for file in tmp_path.iterdir()] == [".unfinished-delay"]
    # With no worker left, every step that needs one must be loaded from a checkpoint.
    cluster.workers[1].kill()
    run_command(command)
    assert 0 < step_ranges[2].start <= 30
    assert load_bundle(tmp_path).version == load_bundle(delay_model[0]).version
    assert not (tmp_path / ".unfinished-delay").exists()


@pytest.mark.parametrize("model", ["flow", "delay"])
def test_data_without_labels_is_rejected_and_leaves_no_output(tmp_path, model):
    plans = [
        {"id": str(day), "adep": "EHAM", "ades": "EGLL", "eobt": format_time("10:00", f"2026-08-{day}")}
        for day in range(10, 20)
    ]
    build_flight_table(*plans).write_parquet(tmp_path / "plans.parquet")
    with pytest.raises(InputError, match=r"plans\.parquet has no usable labels"):
        run_command(f"train {model} {tmp_path}/plans.parquet --out {tmp_path}/model")
    assert not (tmp_path / "model").exists()


def test_config_file_overrides_only_its_own_keys(tmp_path):
    config_file = tmp_path / "config.toml"
    config_file.write_text("\ufeff[timing]\r\nsteps = 500\r\n[delay.sizes]\r\nhidden = 32\r\n")
    config = load_training_config(config_file, from_scratch=False, effort=2)
    defaults = load_training_config(None, from_scratch=False, effort=2)
    assert (config.timing.steps, config.delay.sizes.hidden) == (1000, 32)
    assert config.student == defaults.student
    assert defaults.student.learning_rate < TrainingConfig().student.learning_rate


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("[timing]\nstep = 5", "unknown field `step`"),
        ("[delay]\nlearning_rate = -1", "delay.learning_rate"),
        ("[delay\n", "line 1"),
        ("[delay.sizes]\nhidden = 7", '"hidden":7.*--from-scratch'),
    ],
)
def test_invalid_config_error_names_the_cause(tmp_path, text, expected_error):
    config_file = tmp_path / "config.toml"
    config_file.write_text(text)
    with pytest.raises(InputError, match=expected_error):
        run_command(f"train delay --simulated 7 --simulated-days 0.5 --config {config_file} --out {tmp_path}/model")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no NVIDIA GPU")
def test_flow_training_on_gpu_is_reproducible(tmp_path):
    """With a GPU, the tests above also train on it, which checks the same for the delay model."""
    torch.cuda.reset_peak_memory_stats()
    digests = []
    for name in ("first", "second"):
        run_command(f"{TRAIN_FLOW_COMMAND} --out {tmp_path / name}")
        digests.append({key: record.sha256 for key, record in read_manifest(tmp_path / name).networks.items()})
    assert torch.cuda.max_memory_allocated() > torch.cuda.memory_allocated()
    assert digests[0] == digests[1]


def test_cuda_is_selected_if_available_and_rejected_otherwise():
    assert choose_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")
    if not torch.cuda.is_available():
        with pytest.raises(SectorcastError, match="finds no GPU"):
            choose_device("cuda")
