import numpy as np
import polars as pl
import pytest

from sectorcast.domain.flows import Flow, Flows
from sectorcast.domain.radar import RadarFrame
from sectorcast.domain.regulations import Location, Period, Regulation
from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.engine.routes.catalogue import build_catalogue
from sectorcast.engine.weather.outlook import build_storm_outlook
from sectorcast.forecast.route_choice.alternatives import build_routed_context
from sectorcast.forecast.route_choice.features import RouteConditions
from sectorcast.forecast.route_choice.predict import choose_routes
from sectorcast.inference.bundle import DEFAULT_MODEL, find_bundle, load_bundle
from sectorcast.schemas.route_choice import Candidate, Waypoint, Wind
from sectorcast.state.reference_data import FixedCatalogue, ReferenceData
from sectorcast.utils.memory_cache import MemoryCache
from support.route_fixtures import (
    MIDDLE,
    NORTH,
    SOUTH,
    build_charging,
    build_flight_table,
    build_flown_flights,
    build_route_via,
    build_two_zone_airspace,
    get_day,
)

AS_OF_S = get_day(20).timestamp()
ONE_FLIGHT = build_flight_table([{"eobt": get_day(20.5), "mtow_t": 78.0}])


@pytest.fixture(scope="module")
def bundle():
    return load_bundle(find_bundle(DEFAULT_MODEL), "cpu")


@pytest.fixture(scope="module")
def even_catalogue():
    return build_catalogue(build_flown_flights([NORTH, SOUTH] * 100))


def predict_routes(bundle, catalogue, flights=ONE_FLIGHT, **conditions):
    choice = choose_routes(flights, AS_OF_S, catalogue, bundle, RouteConditions(**conditions))
    totals = np.bincount(choice.options["flight"], choice.options["probability"], len(flights)) + choice.p_other
    assert totals == pytest.approx(1, abs=1e-5)
    return choice


def get_by_latitude(choice, column="probability"):
    """Return the first flight's `column`, keyed by the latitude of each route's second point."""
    options = choice.options.filter(flight=0)
    return {choice.routes["route"][route][1]["lat"]: value for route, value in options.select("route", column).rows()}


def build_candidate(name, lat=None, **fields):
    return Candidate(
        name,
        "CDG",
        "LOWW",
        None if lat is None else tuple(Waypoint(**point) for point in build_route_via(lat)),
        **fields,
    )


def test_shares_follow_the_observations_before_as_of(bundle):
    past = np.random.default_rng(0).permutation([NORTH] * 160 + [SOUTH] * 40)
    choice = predict_routes(bundle, build_catalogue(build_flown_flights([*past, *[MIDDLE] * 200], days=40)))
    assert get_by_latitude(choice) == pytest.approx({NORTH: 0.8, SOUTH: 0.2}, abs=0.07)


def test_an_unobserved_pair_gets_the_great_circle_and_an_unknown_airport_no_route(bundle, even_catalogue):
    flights = build_flight_table([{"ades": "EGLL"}, {"ades": "ZZZZ"}, {"ades": "LFPG"}])
    for catalogue in (even_catalogue, build_catalogue()):
        choice = predict_routes(
            bundle, catalogue, flights, charging=build_charging(60, 5), airspace=build_two_zone_airspace()
        )
        assert set(choice.routes["id"]) == {"great-circle"} and choice.p_other.tolist() == [0, 1, 0]
        assert choice.options["length_nm"].to_list() == pytest.approx([187, 0], abs=1)
        assert predict_routes(bundle, catalogue, flights[:0]).options.is_empty()
        assert predict_routes(bundle, catalogue, flights[1]).p_other == 1


def test_a_closed_route_has_zero_probability(bundle, even_catalogue):
    closed = [build_candidate(name, closed=True) for name in even_catalogue.routes["id"]]
    assert get_by_latitude(predict_routes(bundle, even_catalogue, candidates=closed[:1]))[NORTH] == 0
    assert predict_routes(bundle, even_catalogue, candidates=closed).p_other.tolist() == [1]


def test_a_new_route_competes_by_its_attributes(bundle, even_catalogue):
    probabilities = get_by_latitude(
        predict_routes(
            bundle, even_catalogue, candidates=[build_candidate("short", MIDDLE), build_candidate("long", 54.0)]
        )
    )
    assert probabilities[MIDDLE] > probabilities[NORTH] > 0.02 > probabilities[54.0]


def test_provided_attributes_are_used_and_unknown_ones_are_neutral(bundle):
    def predict_first_route(*charges_eur):
        candidates = [build_candidate(f"rate{n}", NORTH, charges_eur=eur) for n, eur in enumerate(charges_eur)]
        return predict_routes(bundle, build_catalogue(), candidates=candidates).options["probability"][0]

    assert predict_first_route(900, 700) < 0.4 and predict_first_route(900, None) == pytest.approx(0.5)


def test_invalid_candidates_are_rejected_individually(bundle, even_catalogue):
    candidates = [
        build_candidate("a", MIDDLE),
        build_candidate("a", 46.0),
        build_candidate("typo", closed=True),
        Candidate("b", "??", "LOWW"),
    ]
    choice = predict_routes(bundle, even_catalogue, candidates=candidates)
    assert [item.index for item in choice.rejected] == [1, 2, 3] and len(choice.routes) == 3


@pytest.mark.parametrize("from_day", [0.1, 10, 19, 20])
def test_a_higher_unit_rate_never_increases_traffic(bundle, even_catalogue, from_day):
    probabilities = [
        get_by_latitude(predict_routes(bundle, even_catalogue, charging=build_charging(eur, from_day)))[NORTH]
        for eur in (30, 60, 61, 90, 500)
    ]
    assert (np.diff(probabilities) <= 0).all()


def test_a_new_rate_takes_effect_and_an_old_rate_is_not_counted_twice(bundle, even_catalogue):
    baseline, new, old = (
        get_by_latitude(predict_routes(bundle, even_catalogue, charging=build_charging(*rate)))[NORTH]
        for rate in ((60, 20), (90, 20), (90, 0.01))
    )
    assert new < baseline - 0.15 and old == pytest.approx(baseline, abs=0.02)


def test_airline_callsign_and_recent_history_refine_the_shares(bundle):
    for name in ("airline", "callsign"):
        flights = build_flown_flights([NORTH, SOUTH] * 100).with_columns(pl.Series(name, ["AAA", "BBB"] * 100))
        requests = (ONE_FLIGHT.with_columns(pl.lit(value).alias(name)) for value in ("AAA", "NEW"))
        known, unknown = (
            get_by_latitude(predict_routes(bundle, build_catalogue(flights), flight))[NORTH] for flight in requests
        )
        assert known > 0.9 and unknown == pytest.approx(0.5, abs=0.05)
    assert (
        get_by_latitude(predict_routes(bundle, build_catalogue(build_flown_flights([SOUTH] * 150 + [NORTH] * 50))))[
            NORTH
        ]
        > 0.6
    )


def test_a_regulation_applies_only_if_the_flight_enters_in_its_period(bundle, even_catalogue):
    def predict_north(start, column="probability", rate=10):
        regulation = Regulation("R", Location("zones", "N"), (Period(get_day(start), get_day(start + 0.1), rate),))
        choice = predict_routes(
            bundle, even_catalogue, regulations=[regulation], airspaces={"zones": build_two_zone_airspace()}
        )
        return get_by_latitude(choice, column)[NORTH]

    assert (
        predict_north(20.5, rate=0)
        < predict_north(20.5)
        <= predict_north(20.6)
        == get_by_latitude(predict_routes(bundle, even_catalogue))[NORTH]
    )
    assert (predict_north(20.5, "p_regulated"), predict_north(20.6, "p_regulated")) == (1, 0)


@pytest.mark.parametrize(
    "selection",
    [{"exempt_flights": ("F0",)}, {"only_flights": ("F1",)}, {"flows": Flows((Flow(airlines=("SWR",)),))}],
)
def test_a_regulation_applies_only_to_the_flights_that_it_selects(bundle, even_catalogue, selection):
    period = Period(get_day(20.5), get_day(20.6), 0)
    regulation = Regulation("R", Location("zones", "N"), (period,), **selection)
    flights = build_flight_table([{"eobt": get_day(20.5), "airline": airline} for airline in ("AUA", "SWR")])
    choice = predict_routes(
        bundle, even_catalogue, flights, regulations=[regulation], airspaces={"zones": build_two_zone_airspace()}
    )
    assert [choice.options.filter(flight=row)["p_regulated"].max() for row in (0, 1)] == [0, 1]


def test_regulation_probability_depends_on_the_time_of_day(bundle):
    flights = build_flown_flights([NORTH] * 400).with_columns(atfm_delay_min=(pl.col("eobt").dt.hour() >= 12) * 10.0)
    choice = predict_routes(
        bundle, build_catalogue(flights), build_flight_table([{"eobt": get_day(20.2)}, {"eobt": get_day(20.7)}])
    )
    assert choice.options["p_regulated"].to_list() == pytest.approx([0, 1], abs=0.15)


def test_a_tailwind_shortens_the_flight_and_increases_the_share(bundle, even_catalogue):
    calm, windy = (
        predict_routes(bundle, even_catalogue, winds=[Wind(NORTH, 9, 270, kt), Wind(SOUTH, 9, 270, 0)])
        for kt in (0, 100)
    )
    assert get_by_latitude(windy)[NORTH] > get_by_latitude(calm)[NORTH]
    (direct,) = predict_routes(bundle, build_catalogue(), winds=[Wind(48.8, 9.5, 276, 100)]).options.rows(named=True)
    assert direct["flying_min"] == pytest.approx(direct["length_nm"] / 550 * 60 + 16, abs=0.3)


def test_airports_of_one_city_share_their_routes(bundle):
    catalogue = build_catalogue(build_flown_flights([NORTH] * 9), {"LFPG": "Paris", "LFPO": "Paris"})
    (route,) = predict_routes(bundle, catalogue, build_flight_table([{"adep": "LFPO"}])).routes["route"]
    assert [point["name"] for point in route] == ["LFPO", "W50.2", "E50.2", "LOWW"]


def test_a_forecast_does_not_depend_on_other_requested_flights(bundle, even_catalogue):
    flights = pl.concat([ONE_FLIGHT, build_flight_table([{"ades": "EGLL"}, {"airline": "AAA"}])])
    assert get_by_latitude(predict_routes(bundle, even_catalogue, flights)) == get_by_latitude(
        predict_routes(bundle, even_catalogue)
    )


def test_a_storm_reduces_the_share_of_its_route(bundle, even_catalogue):
    dbz = np.zeros((70, 90), np.float32)
    dbz[15:28] = 50
    outlook = build_storm_outlook(
        [RadarFrame.from_bbox(AS_OF_S - 60, (5, 45.5, 14, 52.5), dbz)], AS_OF_S, MemoryCache()
    )
    now = build_flight_table([{"eobt": get_day(20)}])
    assert (
        get_by_latitude(predict_routes(bundle, even_catalogue, now, storms=outlook))[NORTH]
        < get_by_latitude(predict_routes(bundle, even_catalogue, now))[NORTH] - 0.01
    )


def test_a_flight_goes_direct_where_no_route_of_its_pair_is_likely(bundle):
    paths = [
        [build_route_via(west)[0], build_route_via(east)[1]] for west in range(41, 58, 4) for east in range(41, 58, 4)
    ]
    scattered = build_catalogue(build_flight_table([{"route": path, "eobt": get_day(1)} for path in paths * 8]))
    assert scattered.routes.is_empty()
    snapshot = TrafficSnapshot(get_day(3).timestamp(), build_flight_table([{"eobt": get_day(3.1)}]))
    reference = ReferenceData(catalogue_source=FixedCatalogue(scattered))
    context = build_routed_context(snapshot, reference, bundle, MemoryCache())
    assert (context.flights["route"].to_list(), context.alternatives.probability.tolist()) == ([None], [1])
