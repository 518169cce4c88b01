import itertools

import networkx
import numpy as np
import pytest

from sectorcast.domain.airports import get_airports
from sectorcast.domain.flights import mask_future_observations
from sectorcast.domain.regulations import Location, Period, Regulation
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.forecast.common.aggregation import EventTimeline
from sectorcast.forecast.common.context import ForecastContext
from sectorcast.forecast.delay.delay_priors import DelayPriors
from sectorcast.forecast.delay.features import build_delay_inputs, get_tabular_feature_names
from sectorcast.forecast.delay.waypoints import compute_pagerank
from sectorcast.forecast.timing.features import build_timing_inputs, get_timing_feature_names
from sectorcast.utils.memory_cache import MemoryCache
from sectorcast.utils.units import DAY_S, to_datetime
from support.builders import build_flight_table, format_iso_time, format_time, parse_clock_s

NOON_S = parse_clock_s("12:00")


def build_context(*flights, regulations=()):
    return ForecastContext(
        TrafficSnapshot(NOON_S, mask_future_observations(build_flight_table(*flights), NOON_S), regulations),
        {},
        MemoryCache(),
    )


def build_leg(name, adep, ades, eobt, **fields):
    return {"id": name, "adep": adep, "ades": ades, "eobt": format_time(eobt), "taxi_min": 10, "eet_min": 60} | fields


def get_expected_takeoffs(*flights):
    context = build_context(*flights)
    inputs = build_timing_inputs(context)
    return {
        name: f"{to_datetime(time_s):%H:%M}"
        for name, time_s in zip(context.flights["id"].gather(inputs.rows), inputs.expected_takeoff_s, strict=True)
    }


def test_delay_propagates_along_the_rotation():
    legs = [
        build_leg("OUT", "EHAM", "EGLL", "10:00", registration="PHA", atot=format_time("11:50")),
        build_leg("BACK", "EGLL", "EHAM", "12:10", registration="PHA"),
        build_leg("NEXT", "EHAM", "EDDF", "14:00", registration="PHA"),
        build_leg("OTHER", "EGLL", "EHAM", "12:10", registration="PHB"),
    ]
    # Landing at 12:50, then 38 minutes of turnaround and 10 of taxi.
    assert get_expected_takeoffs(*legs) == {"OUT": "11:50", "BACK": "13:38", "NEXT": "15:26", "OTHER": "12:20"}


def test_a_skipped_leg_does_not_delay_later_legs():
    legs = [
        build_leg("SKIPPED", "EHAM", "EGLL", "08:00", registration="PHA"),
        build_leg(
            "FLOWN", "EHAM", "EDDF", "10:30", registration="PHA", atot=format_time("10:40"), aldt=format_time("11:40")
        ),
        build_leg("NEXT", "EDDF", "EHAM", "12:30", registration="PHA"),
    ]
    assert get_expected_takeoffs(*legs)["NEXT"] == "12:40"


def test_a_synthetic_wind_is_recovered_from_recent_landings():
    codes = ["KORD", "KDEN", "KDFW", "KATL", "KMSP", "KSTL", "KMCI", "KDTW", "KMEM", "KOMA"]

    def compute_eastward_component(adep, ades):
        (lat0, lat1), (lon0, lon1) = (
            values[[get_airports().find_index(adep), get_airports().find_index(ades)]]
            for values in (get_airports().lat, get_airports().lon)
        )
        return np.cos(np.arctan2(lat1 - lat0, (lon1 - lon0) * np.cos(np.radians(lat0 + lat1) / 2)))

    flights = [
        build_leg(
            f"{adep}{ades}{index}",
            adep,
            ades,
            "09:30",
            eet_min=120,
            atot=format_time("09:40"),
            aldt=format_iso_time(parse_clock_s("11:40") - 600 * compute_eastward_component(adep, ades)),
        )
        for adep, ades in itertools.permutations(codes, 2)
        for index in range(3)
        if {adep, ades} != {"KDEN", "KDTW"}
    ]
    unseen = [
        build_leg("EAST", "KDEN", "KDTW", "12:30", eet_min=120),
        build_leg("WEST", "KDTW", "KDEN", "12:30", eet_min=120),
    ]
    features = build_timing_inputs(build_context(*flights, *unseen)).features
    assert features[:, get_timing_feature_names().index("fitted_overrun")] == pytest.approx([-10, 10], abs=2.5)


def test_event_timeline_matches_brute_force():
    random = np.random.default_rng(0)
    group, time_min, weight = (
        random.integers(4, size=200),
        random.integers(-90, 90, 200).astype(float),
        random.random(200),
    )
    time_min[:5] = np.nan
    [(count, total)] = EventTimeline(group, time_min, weight).sum_in_windows(group, time_min, (-20, 10))
    is_in_window = (
        (group[:, None] == group) & (time_min >= time_min[:, None] - 20) & (time_min < time_min[:, None] + 10)
    )
    assert count.tolist() == is_in_window.sum(1).tolist()
    assert total == pytest.approx(is_in_window @ weight)


def test_pagerank_agrees_with_networkx():
    random = np.random.default_rng(1)
    source, target, weight = random.integers(18, size=90), random.integers(20, size=90), random.random(90) * 50
    graph = networkx.MultiDiGraph()
    graph.add_nodes_from(range(20))
    graph.add_weighted_edges_from(zip(source, target, weight, strict=True))
    assert compute_pagerank(source, target, weight, 20) / 20 == pytest.approx(
        list(networkx.pagerank(graph).values()), abs=1e-3
    )


def build_delay_columns(context, priors=None):
    inputs = build_delay_inputs(context, np.arange(len(context.flights)), None, None, DelayPriors(priors or {}))
    return dict(zip(get_tabular_feature_names(), inputs.features.T.tolist(), strict=True))


def test_all_21_indexes_are_inputs():
    assert {name.split("_")[0] for name in get_tabular_feature_names()} >= {f"x{number}" for number in range(1, 22)}


def test_the_key_waypoints_are_the_two_busiest_in_the_order_flown():
    def build_flight_via(name, *fixes):
        route = [{"name": fix, "lat": 52 - "ABCD".index(fix) * 2, "lon": 4} for fix in fixes]
        return build_leg(name, "EHAM", "LEBL", "13:00", route=route)

    columns = build_delay_columns(
        build_context(build_flight_via("F", *"ABCD"), build_flight_via("G", "B", "D"), build_flight_via("H", "D"))
    )
    assert (columns["x13_first_waypoint_flow"][0], columns["x15_second_waypoint_flow"][0]) == (2, 3)


def test_a_location_regulated_on_several_days_is_recurring():
    def build_past_regulation(days_ago, airport):
        start_s = parse_clock_s("14:00") - days_ago * DAY_S
        return Regulation(
            f"{airport}{days_ago}",
            Location(arrivals=airport),
            (Period(to_datetime(start_s), to_datetime(start_s + 3600), 10),),
        )

    flights = (
        build_leg("THEN", "EHAM", "EGLL", "13:10"),
        build_leg("LATER", "EHAM", "EGLL", "17:00"),
        build_leg("ONCE", "EHAM", "EDDF", "13:10"),
    )
    context = build_context(
        *flights,
        regulations=[
            build_past_regulation(1, "EGLL"),
            build_past_regulation(2, "EGLL"),
            build_past_regulation(1, "EDDF"),
        ],
    )
    columns = build_delay_columns(context, {"destination": {"EDDF": 2.5}})
    assert (columns["x17_common_flow_control"], columns["x18_controlled_waypoints"]) == ([1, 0, 0], [1, 1, 0])
    assert (columns["regulations_met"], columns["usual_destination_delay"]) == ([0, 0, 0], [0, 0, 2.5])
