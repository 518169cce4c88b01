"""The analog search, the prior trajectories and the merge of weighted visits, against simple oracles."""

import numpy as np
import pytest

from sectorcast.engine.analogs.analog_set import AnalogSet
from sectorcast.engine.analogs.index import build_analog_index, merge_analog_indexes
from sectorcast.engine.demand.probabilistic import TAKEOFF_EDGES_MIN, Timing, sum_demand
from sectorcast.engine.demand.weighted_profile import Members, WeightedProfile, align_visits, merge_visits
from sectorcast.engine.sectors.sector_profile import SectorProfile
from sectorcast.engine.trajectory.geodesy import compute_distance_nm
from sectorcast.engine.trajectory.motion import measure_motion
from sectorcast.engine.trajectory.priors import ALL_VARIANTS, build_prior_inputs, build_prior_paths
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.forecast.trajectories.features import PRIOR, build_candidates
from sectorcast.forecast.trajectories.predict import TrajectoryModel
from sectorcast.inference.bundle import find_bundle, load_bundle
from sectorcast.state.analog_history import get_logged_analogs
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils import memory_cache
from support.builders import (
    build_airspace,
    build_flight_table,
    build_ring,
    build_sector,
    build_tracked_flight,
    format_time,
)
from support.flown_tracks import AS_OF_S, build_earlier_flights

NOTHING_FLOWN = SectorProfile(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))


def merge_paths(paths, weights, flown=NOTHING_FLOWN, start_s=0.0, time_factor=1.0):
    """Merge `paths`, lists of (sector, entry, exit), as the members of flight 0."""
    count = len(paths)
    weights = np.repeat(np.array(weights, float)[:, None], 3, axis=1)
    members = Members(
        np.zeros(count, int),
        np.arange(count),
        np.full(count, start_s),
        np.full(count, time_factor),
        np.zeros(count),
        weights,
    )
    sector, entry_s, exit_s = np.array([visit for path in paths for visit in path], np.float32).T.copy()
    offsets = np.cumsum([0, *map(len, paths)])
    return merge_visits(members, align_visits(members, offsets, sector.astype(np.int32), entry_s, exit_s, flown, 5), 5)


def test_merged_visits_have_the_weighted_probability_and_moments():
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.full(12, 5))
    is_visited = rng.random((12, 5)) < 0.6
    entry_s = rng.uniform(200, 4000, (12, 5))
    paths = [
        [(sector, entry_s[path, sector], entry_s[path, sector] + 300) for sector in np.flatnonzero(is_visited[path])]
        for path in range(12)
    ]
    merged = merge_paths(paths, weights)
    probability = weights @ is_visited
    mean_s = weights @ (is_visited * entry_s) / probability
    variance = weights @ (is_visited * (entry_s - mean_s) ** 2) / probability
    assert merged.sector.tolist() == [0, 1, 2, 3, 4]
    assert merged.probability == pytest.approx(probability)
    assert merged.entry_s == pytest.approx(mean_s, abs=0.1)
    assert (merged.spread_s * np.pi) ** 2 / 3 == pytest.approx(variance, rel=0.01)


def test_a_visit_in_progress_continues_and_is_not_entered_again():
    flown = SectorProfile(np.zeros(1, int), np.full(1, 2), np.full(1, -400.0), np.zeros(1))
    paths = [[(1, 0, 500), (2, 500, 1200), (3, 1200, 1500)], [(2, 1030, 1400)]]
    merged = merge_paths(paths, [0.5, 0.5], flown, start_s=1000.0, time_factor=2.0)
    assert merged.sector.tolist() == [2, 3]
    assert merged.probability == pytest.approx([1, 0.5])
    assert merged.entry_s == pytest.approx([-400, 400])
    assert merged.exit_s == pytest.approx([600, 1000])


def test_demand_of_uncertain_visits_matches_monte_carlo_counts():
    rng = np.random.default_rng(1)
    entry_s = rng.uniform(900, 3000, 30)
    profile = WeightedProfile(
        np.arange(30), np.zeros(30, int), entry_s, entry_s + 400, rng.random(30), rng.uniform(10, 150, 30)
    )
    no_cdf = np.empty((0, len(TAKEOFF_EDGES_MIN)), np.float32)
    timing = Timing(np.zeros(30), np.full(30, -1), no_cdf, np.zeros(30), np.ones(30), np.zeros(30), np.ones(30))
    demand = sum_demand(profile, timing, 1, 0.0, 6)
    sampled_s = np.where(
        rng.random((20_000, 30)) < profile.probability, rng.logistic(entry_s, profile.spread_s, (20_000, 30)), -1e9
    )
    counts = (sampled_s[..., None] // 600 == np.arange(6)).sum(axis=1)
    assert demand.entries[0] == pytest.approx(counts.mean(axis=0), abs=0.04)
    assert demand.entries_variance[0] == pytest.approx(counts.var(axis=0), abs=0.08)


@pytest.mark.parametrize(("lat", "lon"), [(10.2, 20.1), (-62.5, -0.2), (48.0, 179.7)])
def test_the_search_finds_the_passing_track_and_not_the_opposite_or_a_distant_one(lat, lon):
    def build_flight(name, lat, start_lon, end_lon, clocks=("08:00", "08:40")):
        lons = ((value + 180) % 360 - 180 for value in (start_lon, end_lon))
        return build_tracked_flight(
            name, *((clock, lat, value, 350) for clock, value in zip(clocks, lons, strict=True))
        )

    earlier = [
        build_flight("opposite", lat, lon + 2, lon - 2),
        build_flight("passing", lat + 0.1, lon - 1, lon + 3),
        build_flight("distant", lat + 3, lon - 2, lon + 2),
    ]
    analogs = AnalogSet([build_analog_index(build_flight_table(*earlier))], [np.ones(3, bool)])
    flights = build_flight_table(build_flight("now", lat, lon + 0.3, lon + 0.5, ("11:57", "11:59")))
    trajectories = build_trajectories(flights)
    candidates = build_candidates(flights, trajectories, measure_motion(trajectories), np.arange(1), analogs)
    assert candidates.analog.tolist() == [1, PRIOR]
    assert candidates.start_s[0] == pytest.approx(15 * 60, abs=10)


@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4, 5, 6, 7], [3, 0, 6, 7, 2, 4], [2, 0]])
def test_a_merged_index_equals_one_built_at_once(rows):
    flights = build_flight_table(*build_earlier_flights(2))
    airspace = build_airspace(build_sector("A", build_ring(3, 45, 6, 47)), build_sector("B", build_ring(0, 43, 3, 45)))
    first = build_analog_index(flights[:3])
    AnalogSet([first], []).get_visits(airspace)
    merged = merge_analog_indexes([first, build_analog_index(flights[3:])], np.array(rows))
    expected = build_analog_index(flights[rows])
    for name in ("flights", "identity", "tracks", "lookup"):
        np.testing.assert_equal(getattr(merged, name), getattr(expected, name))
    np.testing.assert_equal(*AnalogSet([merged, expected], []).get_visits(airspace))


def test_the_oldest_days_are_left_out_when_the_cache_limit_is_small():
    update_log = UpdateLog(build_flight_table(*build_earlier_flights(6)))
    complete = get_logged_analogs(update_log, AS_OF_S)
    assert len(complete.indexes) == 7
    limit_bytes = memory_cache.get_cache_limit_bytes()
    memory_cache.set_cache_limit(8 * complete.indexes[1].nbytes)
    try:
        limited = get_logged_analogs(update_log, AS_OF_S)
    finally:
        memory_cache.set_cache_limit(limit_bytes)
    assert len(limited.indexes) == 3
    assert limited.flights.start_s.max() == complete.flights.start_s.max()


def test_prior_paths_run_from_airport_to_airport_within_the_limits_of_their_type():
    rng = np.random.default_rng(2)
    airports = ["EGLL", "EGKK", "LFPG", "KJFK", "RJTT", "PHNL", "NZAA", "SLLP", "ENSB", "KDEN", "KLAX"]
    types = ["A320", "AT72", "C172", "GLF5", None]
    plans = [
        {"id": str(number), "eobt": format_time("12:00"), "aircraft_type": types[number % 5]}
        | dict(zip(("adep", "ades"), rng.choice(airports, 2, replace=False).tolist(), strict=True))
        for number in range(60)
    ]
    flights = build_flight_table(*plans)
    trajectories = build_trajectories(flights)
    priors = TrajectoryModel.from_bundle(load_bundle(find_bundle("default"), "cpu")).priors
    inputs = build_prior_inputs(flights, trajectories, measure_motion(trajectories), priors)
    planned = trajectories.remaining.paths
    paths = build_prior_paths(planned, inputs, priors, ALL_VARIANTS, has_lateral_spread=True)
    expected = planned.take(np.repeat(np.arange(60), len(ALL_VARIANTS)))
    for name in ("get_first", "get_last"):
        positions = (getattr(batch, name)(values) for batch in (paths, expected) for values in (batch.lat, batch.lon))
        assert compute_distance_nm(*positions).max() < 0.1
    assert paths.get_first(paths.fl) == pytest.approx(expected.get_first(expected.fl))
    assert paths.get_last(paths.fl) == pytest.approx(expected.get_last(expected.fl), abs=0.1)
    assert (np.diff(paths.time_coordinate)[np.diff(paths.path_index) == 0] >= 0).all()
    ceiling_fl = np.maximum(1.15 * inputs.typical_fl + 10, 145)[paths.path_index // len(ALL_VARIANTS)]
    assert (paths.fl <= ceiling_fl).all()
