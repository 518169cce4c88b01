from dataclasses import asdict

import numpy as np
import pytest

from sectorcast.forecast.ground_hold.slots import find_binding_regulations
from sectorcast.services.delay import DelayQuery, get_delay_forecast
from sectorcast.utils.arrays import concatenate_records
from sectorcast.utils.units import DAY_S, HOUR_S
from sectorcast_train.backtest.delay import score_delays
from sectorcast_train.backtest.delay_backtest import load_delay_models, run_delay_backtest
from sectorcast_train.backtest.delay_day import REGULATED, REGULATED_TAKEOFFS, DelayOptions
from sectorcast_train.backtest.replay import Replay
from sectorcast_train.data.sources import CACHE
from sectorcast_train.samples.delay import FinalDelays, select_labelled_rows
from sectorcast_train.samples.ground_hold import FinalTakeoffs
from sectorcast_train.samples.input_masks import InputMask
from sectorcast_train.workers import IN_PROCESS


def test_daily_sums_give_the_same_scores_as_one_batch(archive):
    times_s = [archive.span_s[0] + day * DAY_S + 12 * HOUR_S for day in (0, 2, 4)]
    models = load_delay_models(["default", "us-nas"])
    report = run_delay_backtest(archive, times_s, models, DelayOptions((0, 120)), IN_PROCESS).report

    source = archive.load_source(*archive.span_s)
    final_delays = FinalDelays(source)
    [airspace_name] = source.airspaces
    contexts = [source.build_context(InputMask().apply(source, as_of_s, 6 * HOUR_S)) for as_of_s in times_s]
    cases = [(context, *select_labelled_rows(context, final_delays, (0, 120))) for context in contexts]
    actual_min = np.concatenate([delay_min for _, _, delay_min in cases])
    replay = Replay(source)
    for key, model in zip(("served", "us-nas"), models, strict=True):
        delays = []
        for context, rows, _ in cases:
            query = DelayQuery(airspace_name, context.flights["id"].gather(rows).to_list())
            result = get_delay_forecast(query, replay.open_source(context.as_of_s), model.bundle, CACHE)
            delays.append(result.forecast.delays)
        expected = asdict(score_delays(actual_min, concatenate_records(delays)))
        assert {name: report.scores[key][name] for name in expected} == pytest.approx(expected, abs=1e-3, nan_ok=True)

    ades = np.concatenate([context.flights["ades"].gather(rows) for context, rows, _ in cases])
    lead_min = np.concatenate([context.status.eobt[rows] for context, rows, _ in cases])
    is_regulated = np.concatenate([find_binding_regulations(context)[rows] >= 0 for context, rows, _ in cases])
    takeoffs = FinalTakeoffs(source)
    takeoff_min = np.concatenate([takeoffs.get_delays_min(context)[rows] for context, rows, _ in cases])
    for subset, delay_min in ((REGULATED, actual_min), (REGULATED_TAKEOFFS, takeoff_min)):
        assert 0 < report.parts[subset].cases == is_regulated.sum() < report.cases
        assert report.parts[subset].scores["zero"]["bias"] == pytest.approx(-delay_min[is_regulated].mean())
    worst = max(report.by_place, key=lambda location: location.error["zero"])
    assert worst.bias["zero"] == pytest.approx(-actual_min[ades == worst.id].mean())
    assert worst.bias["zero"] < 0
    assert [row.cases for row in report.by_horizon.values()] == np.bincount((lead_min // 20).astype(int)).tolist()
    assert {"queue_delay", "issued_delay"} & set(list(report.importance)[:3])
