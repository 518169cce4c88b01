import numpy as np
import polars as pl
import pytest
from sklearn.cluster import DBSCAN

from sectorcast.engine.routes import clustering
from sectorcast.engine.routes.catalogue import build_catalogue, decode_catalogue
from sectorcast.utils.errors import InputError
from support.route_fixtures import (
    MIDDLE,
    NORTH,
    SOUTH,
    build_flight_table,
    build_flown_flights,
    build_route_via,
    get_day,
)


def get_midpoint_lats(catalogue):
    return {name: route[len(route) // 2]["lat"] for name, route in catalogue.routes.select("id", "route").rows()}


def build_tracked_flights(lats, rng, end_lon=16.5):
    def build_track(index, lat):
        lon = np.linspace(2.6, end_lon, 40)
        lats = np.interp(lon, [2.55, 7, 12, 16.57], [49.01, lat, lat, 48.11]) + rng.normal(0, 0.01, 40)
        return [{"time": get_day(index / 20 + n / 720), "lat": lats[n], "lon": lon[n]} for n in range(40)]

    return build_flight_table([{"track": build_track(index, lat)} for index, lat in enumerate(lats)])


@pytest.mark.parametrize("seed", range(5))
def test_dbscan_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    points, weights = rng.uniform(0, 10, (150, 2)), rng.integers(1, 4, 150).astype(float)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    expected = DBSCAN(0.7, min_samples=8, metric="precomputed").fit(distances, sample_weight=weights)
    labels, core_labels = clustering.run_dbscan(distances, weights, 0.7, 8.0)
    assert labels.tolist() == expected.labels_.tolist()
    assert np.flatnonzero(core_labels >= 0).tolist() == expected.core_sample_indices_.tolist()


def test_subsampled_clustering_recovers_planted_clusters():
    rng = np.random.default_rng(0)
    planted = rng.choice(3, 4000, p=[0.6, 0.3, 0.1])
    shapes_nm = planted[:, None] * 60 + rng.normal(0, 6, (4000, 1)) + rng.normal(0, 3, (4000, 16))
    representative = clustering.find_clusters(
        np.array([0, 4000]), shapes_nm, np.ones(4000), np.array([600.0])
    ).representative
    assert len(set(representative) - {clustering.NO_CLUSTER}) == 3
    assert (planted[representative] == planted)[representative >= 0].all() and (representative >= 0).mean() > 0.97


def test_rare_routes_are_outliers_and_representatives_keep_fix_names():
    catalogue = build_catalogue(build_flown_flights([NORTH] * 60 + [NORTH + 0.02] * 5 + [SOUTH] * 31 + [MIDDLE] * 4))
    assert catalogue.routes["flights"].to_list() == [65, 31]
    assert [point["name"] for point in catalogue.routes["route"][0]] == ["LFPG", "W50.2", "E50.2", "LOWW"]
    labels = catalogue.classify(build_flown_flights([NORTH - 0.03, MIDDLE, 45.0]))["route_id"]
    assert labels.to_list() == [catalogue.routes["id"][0], None, None]


def test_tracks_are_clustered_and_incomplete_tracks_are_ignored():
    rng = np.random.default_rng(1)
    lats = np.repeat([NORTH, MIDDLE, SOUTH], 40) + rng.normal(0, 0.08, 120)
    catalogue = build_catalogue(build_tracked_flights(lats, rng))
    assert sorted(get_midpoint_lats(catalogue).values()) == pytest.approx([SOUTH, MIDDLE, NORTH], abs=0.2)
    assert build_catalogue(build_tracked_flights(lats[:5], rng, end_lon=8)).choices.is_empty()


def test_route_ids_are_stable_under_reordering_frequency_changes_and_drift():
    first = build_catalogue(build_flown_flights([NORTH] * 30 + [SOUTH] * 10))
    assert get_midpoint_lats(build_catalogue(build_flown_flights([SOUTH] * 50 + [NORTH] * 7))) == get_midpoint_lats(
        first
    )
    drifted = build_catalogue(build_flown_flights([NORTH + 0.15, SOUTH - 0.15, MIDDLE] * 10), previous=first)
    assert {name: get_midpoint_lats(drifted)[name] for name in get_midpoint_lats(first)} == pytest.approx(
        get_midpoint_lats(first), abs=0.151
    )


def test_airports_of_a_city_share_routes():
    flights = build_flight_table(
        [{"adep": code, "route": build_route_via(NORTH), "eobt": get_day(0)} for code in ("LFPG", "LFPO")]
    )
    assert len(build_catalogue(flights).routes) == 2
    assert build_catalogue(flights, {"CDG": "Paris", "LFPO": "Paris"}).routes["pair"].to_list() == ["Paris-LOWW"]


def test_routes_across_the_antimeridian_are_labelled_left_and_right():
    rows = [
        {"adep": "RJTT", "ades": "KSFO", "eobt": get_day(0), "route": [{"lat": lat, "lon": 179.9}]} for lat in (40, 52)
    ]
    assert build_catalogue(build_flight_table(rows * 5)).routes["id"].str.extract(r"-([LR])\d").to_list() == ["L", "R"]


def test_incremental_updates_equal_a_full_build():
    flights = build_flown_flights([NORTH] * 10 + [SOUTH] * 10)
    partial, complete = build_catalogue(flights[:10]), build_catalogue(flights)
    assert partial.add_flights(flights[5:]) == complete
    assert complete.select_known_before(get_day(10).timestamp()) == partial
    assert complete.add_flights(flights[10:].with_columns(cancelled=True)) == partial
    assert complete.select_known_before(0).routes.is_empty()
    assert build_catalogue(flights.clone()) is complete


def test_serialization_round_trips_and_rejects_truncated_bytes():
    for catalogue in (build_catalogue(), build_catalogue(build_flown_flights([NORTH, SOUTH] * 5), {"LFPG": "Paris"})):
        assert decode_catalogue(catalogue.to_bytes()) == catalogue
        with pytest.raises(InputError, match="catalogue"):
            decode_catalogue(catalogue.to_bytes()[:-9])


def test_houston_boston_flights_form_three_clusters(real_data):
    points = pl.read_csv(real_data / "routes/iah-bos-routes.csv").group_by("route").agg(path=pl.struct("lat", "lon"))
    flights = pl.read_csv(real_data / "routes/iah-bos-flights.csv").filter(pl.col("date") < "2013-07-01")
    rows = [
        {"adep": "KIAH", "ades": "KBOS", "eobt": get_day(0), "route": p}
        for p in flights.join(points, on="route")["path"].to_list()
    ]
    routes = build_catalogue(build_flight_table(rows)).routes
    lats = [np.interp(-82, [p["lon"] for p in route], [p["lat"] for p in route]) for route in routes["route"].to_list()]
    assert sorted(np.digitize(lats, [35.5, 39.5])) == [0, 1, 2]
    assert routes["flights"].sum() > 0.9 * len(rows)


def test_update_refits_only_the_affected_pairs(monkeypatch):
    def build_flight(ades, lat):
        return {"ades": ades, "route": build_route_via(lat), "eobt": get_day(0)}

    flights = build_flight_table(
        [build_flight("LOWW", NORTH), build_flight("LHBP", SOUTH), build_flight("LZIB", NORTH)] * 6
        + [build_flight("LHBP", NORTH)] * 6
    )
    partial = build_catalogue(flights[:18])
    complete = build_catalogue(flights, previous=partial)
    fitted_pair_counts = []

    def record_pair_count(offsets, *arguments):
        fitted_pair_counts.append(len(offsets) - 1)
        return clustering.find_clusters(offsets, *arguments)

    monkeypatch.setattr("sectorcast.engine.routes.catalogue.find_clusters", record_pair_count)
    assert partial.add_flights(flights[18:]) == complete
    cancellations = flights[2::3][:6].with_columns(cancelled=True)
    assert complete.add_flights(cancellations).pairs.to_list() == ["LFPG-LHBP", "LFPG-LOWW"]
    assert fitted_pair_counts == [1, 0]
