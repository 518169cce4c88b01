import zipfile
from pathlib import Path

import numpy as np
import pytest

from sectorcast.forecast.delay.delay_priors import PriorPeriod
from sectorcast.forecast.delay.features import get_tabular_feature_names
from sectorcast.forecast.delay.history_features import SEQUENCE_FEATURES, STEP_COUNT
from sectorcast.forecast.delay.predict import DelayDetails, DelayModel
from sectorcast.inference.bundle import load_bundle
from sectorcast_train.config import DelaySizes
from sectorcast_train.data.files import build_file_archive
from sectorcast_train.networks.delay import DelayNetwork
from sectorcast_train.samples.delay import DelayRows
from sectorcast_train.training.delay_network import predict_delays, read_delay_weights
from sectorcast_train.training.delay_rows import describe_archives, split_into_periods
from sectorcast_train.weights import create_network, resolve_sizes
from support.builders import build_flight_table, format_time


def test_months_that_lie_apart_are_separate_periods_and_a_misdated_flight_is_none(tmp_path):
    days = ["2012-03-01", *(f"2019-02-{day:02}" for day in range(1, 6)), *(f"2024-09-{day:02}" for day in range(1, 14))]
    flights = [
        {"id": f"{day} {index}", "adep": "EHAM", "ades": "EGLL", "eobt": format_time("10:00", day)}
        for day in days
        for index in range(1 if day == days[0] else 20)
    ]
    archive = build_file_archive(tmp_path, ["flights.csv"], [build_flight_table(*flights)], None, [])
    assert describe_archives([archive]) == "flights.csv (2019-02-01 to 2019-02-05) (2024-09-01 to 2024-09-13)"
    assert [period.share for period in split_into_periods([archive])] == pytest.approx([0.25, 0.75])


def test_the_priors_of_the_nearest_period_apply():
    periods = [PriorPeriod(100, 200, {}), PriorPeriod(1000, 5000, {})]
    details = DelayDetails("CNN-LSTM", 0, 0, [], periods)
    assert [details.get_prior_period(time_s).start_s for time_s in (0, 550, 650, 9000)] == [100, 100, 1000, 1000]


def test_weights_of_a_bundle_with_fewer_features_give_its_own_forecast(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "upgrade/bundle-format-1.zip") as archive:
        archive.extractall(tmp_path)
    weights = read_delay_weights(tmp_path)
    network = create_network(DelayNetwork, resolve_sizes(DelaySizes, None, weights), weights, seed=0).eval()
    rng = np.random.default_rng(0)
    features = rng.uniform(0, 20, (6, len(get_tabular_feature_names()))).astype(np.float32)
    sequence = rng.uniform(0, 20, (6, STEP_COUNT, len(SEQUENCE_FEATURES))).astype(np.float32)
    rows = DelayRows(features, sequence, np.zeros(6))
    expected = DelayModel(load_bundle(tmp_path, "cpu")).predict_with_network(rows.inputs)
    assert predict_delays(network, rows).survival == pytest.approx(expected.survival, abs=1e-4)
