import numpy as np
import pytest

from sectorcast.engine.demand.counts import Windows, count_traffic
from sectorcast.engine.demand.probabilistic import TAKEOFF_EDGES_MIN, Timing, compute_overlap_probability, sum_demand
from sectorcast.engine.demand.weighted_profile import WeightedProfile
from sectorcast.engine.sectors.sector_profile import SectorProfile

FLIGHT_COUNT = 40
SECTOR_COUNT = 3
BINS = Windows(0, 8, 600, 600)


def generate_profile(rng):
    rows = []
    for flight in range(FLIGHT_COUNT):
        for sector in range(SECTOR_COUNT):
            times_s = np.cumsum(rng.integers(2, 25, 2 * rng.integers(3))) * 30.0
            rows += [(flight, sector, *interval) for interval in times_s.reshape(-1, 2)]
    flight, sector, entry_s, exit_s = np.array(rows).T
    return SectorProfile(flight.astype(int), sector.astype(int), entry_s.copy(), exit_s.copy())


def build_timing(anchor_s, takeoff_probabilities=None, earliest_min=-1e4, factor_scale=0.0):
    """`takeoff_probabilities` is [flights, intervals]; its last column is the probability of never taking off."""
    flight_count = len(anchor_s)
    if takeoff_probabilities is None:
        rows = np.full(flight_count, -1)
        cdf = np.zeros((0, len(TAKEOFF_EDGES_MIN)))
    else:
        rows = np.arange(flight_count)
        cdf = np.pad(takeoff_probabilities.cumsum(1), ((0, 0), (1, 0)))[:, :-1]
    ones = np.ones(flight_count)
    return Timing(anchor_s, rows, cdf.astype(np.float32), earliest_min * ones, ones, factor_scale * ones, ones)


def test_windows_include_start_and_exclude_end():
    profile = SectorProfile(np.arange(3), np.zeros(3, int), np.array([120.0, 480, 600]), np.array([720.0, 570, 1500]))
    counts = count_traffic(profile, np.zeros(3), 1, Windows(0, 3, 600, 600))
    assert [column[0].tolist() for column in counts] == [[2, 1, 0], [2, 2, 1], [2, 2, 1]]


@pytest.mark.parametrize(("step_s", "width_s"), [(600, 600), (300, 3600), (900, 120)])
def test_counts_match_set_based_oracle(step_s, width_s):
    rng = np.random.default_rng(width_s)
    profile = generate_profile(rng)
    anchor_s = rng.integers(-40, 120, FLIGHT_COUNT) * 30.0
    windows = Windows(0, 9, step_s, width_s)
    counts = count_traffic(profile, anchor_s, SECTOR_COUNT, windows)

    def count_occupancy(visits, start_s, end_s):
        return len({flight for flight, entry_s, exit_s in visits if entry_s < end_s and exit_s > start_s})

    for sector in range(SECTOR_COUNT):
        visits = [
            (flight, anchor_s[flight] + entry_s, anchor_s[flight] + exit_s)
            for flight, visit_sector, entry_s, exit_s in zip(*profile, strict=True)
            if visit_sector == sector
        ]
        for window, start_s in enumerate(windows.starts_s):
            end_s = start_s + width_s
            entries = len({flight for flight, entry_s, _ in visits if start_s <= entry_s < end_s})
            peak = max(count_occupancy(visits, minute_s, minute_s + 60) for minute_s in np.arange(start_s, end_s, 60))
            expected = [entries, count_occupancy(visits, start_s, end_s), peak]
            assert [column[sector, window] for column in counts] == expected


@pytest.mark.parametrize("min_items_to_split", [1, 500])
def test_demand_without_uncertainty_equals_deterministic_counts(min_items_to_split, monkeypatch):
    monkeypatch.setattr("sectorcast.utils.parallel.MIN_ITEMS_TO_SPLIT", min_items_to_split)
    rng = np.random.default_rng(1)
    profile = generate_profile(rng)
    anchor_s = rng.integers(-40, 120, FLIGHT_COUNT) * 30.0
    demand = sum_demand(WeightedProfile.from_profile(profile), build_timing(anchor_s), SECTOR_COUNT, 0.0, BINS.count)
    counts = count_traffic(profile, anchor_s, SECTOR_COUNT, BINS)
    hour_counts = count_traffic(profile, anchor_s, SECTOR_COUNT, Windows(0, BINS.count, 600, 3600))
    assert demand.entries == pytest.approx(counts.entries)
    assert demand.occupancy == pytest.approx(counts.occupancy)
    assert demand.hour_entries == pytest.approx(hour_counts.entries)
    assert not demand.entries_variance.any()


@pytest.mark.parametrize("is_on_ground", [True, False])
@pytest.mark.parametrize("has_reentries", [True, False])
def test_demand_matches_monte_carlo_counts(is_on_ground, has_reentries):
    rng = np.random.default_rng(2)
    profile = generate_profile(rng)
    anchor_s = rng.uniform(-1200, 3000, FLIGHT_COUNT)
    if not has_reentries:
        profile = profile.select_rows(~profile.is_reentry)
    probabilities = rng.dirichlet(np.append(TAKEOFF_EDGES_MIN[1:] > -3, 1) * 0.5 + 1e-9, FLIGHT_COUNT)
    timing = build_timing(anchor_s, probabilities, -3.0) if is_on_ground else build_timing(anchor_s, factor_scale=0.05)
    samples = []
    for _ in range(1500):
        if is_on_ground:
            interval = (rng.random((FLIGHT_COUNT, 1)) > probabilities.cumsum(1)).sum(1)
            edges_min = np.append(TAKEOFF_EDGES_MIN, 1e6).clip(-3)
            never_departs = interval == probabilities.shape[1] - 1
            delay_min = np.where(never_departs, 1e5, rng.uniform(edges_min[interval], edges_min[interval + 1]))
            samples.append(count_traffic(profile, anchor_s + 60 * delay_min, SECTOR_COUNT, BINS))
        else:
            factor = rng.logistic(1, 0.05, FLIGHT_COUNT)[profile.flight]
            scaled = profile._replace(entry_s=profile.entry_s * factor, exit_s=profile.exit_s * factor)
            samples.append(count_traffic(scaled, anchor_s, SECTOR_COUNT, BINS))
    entries, occupancy, _ = np.moveaxis(np.array(samples), 1, 0)
    demand = sum_demand(WeightedProfile.from_profile(profile), timing, SECTOR_COUNT, 0.0, BINS.count)
    assert demand.entries == pytest.approx(entries.mean(0), abs=0.17)
    assert demand.occupancy == pytest.approx(occupancy.mean(0), abs=0.17)
    if not has_reentries:
        assert demand.entries_variance == pytest.approx(entries.var(0), rel=0.25, abs=0.1)


def test_overlap_probability_excludes_the_probability_of_never_departing():
    probabilities = np.zeros((1, len(TAKEOFF_EDGES_MIN)))
    probabilities[0, [15, -1]] = 0.7, 0.3
    profile = SectorProfile(np.zeros(1, int), np.zeros(1, int), np.zeros(1), np.full(1, 600.0))
    timing = build_timing(np.zeros(1), probabilities)
    assert compute_overlap_probability(
        WeightedProfile.from_profile(profile), timing, np.zeros(1), np.full(1, 1e5)
    ) == pytest.approx([0.7])
