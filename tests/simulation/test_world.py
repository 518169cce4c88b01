from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from sectorcast.domain.airport_weather import WEATHER_SCHEMA
from sectorcast.domain.flight_validation import find_invalid_rows, find_rows_without_trajectory
from sectorcast.domain.flights import FLIGHT_SCHEMA, extract_point_columns, flatten_points
from sectorcast.engine.atfm.regulation_entries import find_regulation_entries
from sectorcast.engine.atfm.slot_allocation import allocate_slots
from sectorcast.engine.routes.charges import compute_chargeable_distances
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.services.inputs.demo_source import get_demo_day
from sectorcast.simulation.route_preferences import ATTRIBUTES, COEFFICIENTS
from sectorcast.simulation.scenario import RateChange, Scenario
from sectorcast.simulation.storms import CORE_DBZ
from sectorcast.simulation.world import simulate
from sectorcast.state.update_log import select_current_regulations
from sectorcast.utils.arrays import to_float_array
from sectorcast.utils.errors import InputError

STORMY = Scenario(seed=3, flights_per_day=1500, sectors=30, storms=1)
NOON_S = STORMY.start_s + 12 * 3600


@pytest.fixture(scope="module")
def world():
    return simulate(STORMY)


def test_seed_determines_the_world_and_the_map_is_independent_of_dates():
    scenario = Scenario(seed=1, flights_per_day=300, sectors=9, region="north")
    first, second = simulate(scenario), simulate(scenario)
    assert first.recording.updates.equals(second.recording.updates)
    assert first.recording.regulations == second.recording.regulations
    assert first.weather.equals(second.weather)
    assert simulate(replace(scenario, start_s=scenario.start_s + 4e6)).airspace == first.airspace
    assert simulate(replace(scenario, seed=2)).airspace != first.airspace


def test_invalid_scenario_error_names_the_field_and_value():
    with pytest.raises(InputError, match="region: 'moon' is not one of"):
        Scenario(region="moon")
    with pytest.raises(InputError, match="storms: 2 is not between 0 and 1"):
        Scenario(storms=2)


def test_tables_match_their_schemas_and_pass_validation(world):
    assert (world.recording.updates.schema, world.weather.schema) == (FLIGHT_SCHEMA, WEATHER_SCHEMA)
    assert not find_invalid_rows(world.recording.final_flights)
    assert not find_rows_without_trajectory(world.recording.final_flights)


def test_replay_contains_no_observations_after_as_of(world):
    assert world.recording.flights_at(STORMY.start_s - 86400)["route"].is_null().all()
    known = world.recording.flights_at(NOON_S)
    for times in (known["aobt"], known["atot"], known["aldt"], flatten_points(known["track"])[1]["time"]):
        assert np.nanmax(to_float_array(times)) < NOON_S
    first_slots = world.recording.updates.drop_nulls("ctot").unique("id", keep="first")
    notice_s = (
        to_float_array(first_slots["ctot"])
        - 60 * to_float_array(first_slots["atfm_delay_min"])
        - to_float_array(first_slots["known_at"])
    )
    assert notice_s.max() <= 2.5 * 3600


def test_each_leg_departs_after_its_inbound_leg_arrives(world):
    flown = world.recording.final_flights.drop_nulls("aobt").sort("aobt")
    inbound = flown.with_columns(pl.col("ades", "aldt").shift().over("registration")).drop_nulls("ades")
    assert len(inbound) > 1000
    assert ((inbound["ades"] == inbound["adep"]) & (inbound["aldt"] < inbound["aobt"])).all()


def test_slots_match_the_engine_allocation_and_flights_comply(world):
    regulated = world.recording.final_flights.drop_nulls(["ctot", "atot"])
    delay_s = (
        to_float_array(regulated["ctot"])
        - to_float_array(regulated["eobt"])
        - 60 * to_float_array(regulated["taxi_min"])
    )
    assert delay_s == pytest.approx(60 * to_float_array(regulated["atfm_delay_min"]))
    late_s = (to_float_array(regulated["atot"]) - to_float_array(regulated["ctot"]))[delay_s > 0]
    assert np.mean((late_s >= -300) & (late_s <= 600)) > 0.85

    as_of_s = NOON_S + 3600 + 1
    known = world.recording.flights_at(as_of_s)
    regulations = select_current_regulations(world.recording.regulations, as_of_s)
    trajectories = build_trajectories(known)
    entries = find_regulation_entries(known, trajectories, regulations, world.airspaces)
    slots = allocate_slots(known, trajectories, regulations, entries, as_of_s)
    is_waiting = to_float_array(known["ctot"]) > as_of_s + 1800
    assert np.corrcoef(slots.delay_s[is_waiting], to_float_array(known["atfm_delay_min"])[is_waiting])[0, 1] > 0.7


def test_an_issued_slot_improves_only_when_it_is_lifted_or_the_flight_refiles(world):
    updates = world.recording.updates
    refiled_ids = updates.drop_nulls(["eobt", "known_at"])["id"].implode()
    slots = updates.drop_nulls("ctot").filter(~pl.col("id").is_in(refiled_ids))
    improved = slots.filter(pl.col("ctot") < pl.col("ctot").shift().over("id"))
    assert len(improved) > 0
    assert improved["atfm_delay_min"].max() == 0


def test_tracks_avoid_storm_cores(world):
    def compute_fraction_in_cores(flights):
        _, (lat, lon, fl, time_s) = extract_point_columns(flights["track"], "lat", "lon", "fl", "time")
        return np.mean(world.storms.sample_dbz(lat, lon, time_s)[fl > 150] > CORE_DBZ)

    storm_free = simulate(replace(STORMY, storms=0))
    assert compute_fraction_in_cores(world.recording.final_flights) < 0.4 * compute_fraction_in_cores(
        storm_free.recording.final_flights
    )
    assert world.radar(NOON_S + 3 * 3600).dbz.max() > CORE_DBZ > storm_free.radar(NOON_S).dbz.max()


def test_higher_unit_rate_reduces_traffic_in_the_zone(world):
    distances = compute_chargeable_distances(world.charging.zones, world.network.routes)
    route = np.repeat(np.arange(len(world.network.routes)), np.diff(distances.offsets))
    zone_km = np.bincount(route, np.where(distances.zone == world.charging.zones.ids.index("Z07"), distances.km, 0))
    with_higher_rate = simulate(replace(STORMY, rate_changes=(RateChange("Z07", 0, 2),)))
    before_km, after_km = (
        zone_km[variant.route_choices.filter("chosen")["route"]] for variant in (world, with_higher_rate)
    )
    assert (after_km <= before_km + 1e-6).all()
    assert after_km.sum() < 0.95 * before_km.sum()


def test_route_choices_follow_the_true_coefficients(world):
    rows = world.route_choices.join(COEFFICIENTS, on=["kind", "peak_arrival"], suffix="_coefficient")
    weights = (sum(pl.col(name) * pl.col(f"{name}_coefficient") for name in ATTRIBUTES) + pl.col("habit")).exp()
    assert np.allclose(rows.select(weights / weights.sum().over("id")).to_series(), rows["probability"])
    likely = rows.filter(pl.col("probability") > 0.5)
    assert likely["chosen"].mean() == pytest.approx(likely["probability"].mean(), abs=0.04)
    assert set(rows.group_by("id").len()["len"]) == {2, 3, 4}


def test_demo_world_is_cached_and_covers_the_current_day():
    demo = get_demo_day(STORMY.start_s // 86400).world
    assert demo is get_demo_day().world
    first_s, last_s = demo.recording.span_s
    assert first_s <= STORMY.start_s - 4 * 3600 and last_s >= STORMY.start_s + 53.9 * 3600
    assert demo.recording.regulations and len(demo.storms.lat)
