"""Training rows for route choice: observed choices, with the features that were known at the issue time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle, repeat
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.charging import Charging
from sectorcast.engine.routes.catalogue import Catalogue, build_catalogue
from sectorcast.engine.routes.observations import build_departure_time_expression
from sectorcast.engine.weather.outlook import build_storm_outlook
from sectorcast.forecast.route_choice.features import RouteConditions, build_route_options
from sectorcast.schemas.route_choice import Candidate
from sectorcast.simulation.charging_zones import ZONE_COUNT
from sectorcast.simulation.scenario import RateChange
from sectorcast.simulation.world import World, simulate
from sectorcast.state.update_log import select_current_regulations
from sectorcast.utils.errors import InputError
from sectorcast.utils.memory_cache import MemoryCache
from sectorcast.utils.units import DAY_S, HOUR_S, to_datetime
from sectorcast_train.data.simulated import build_scenario, build_simulated_source
from sectorcast_train.data.sources import Source
from sectorcast_train.samples.choices import ChoiceData
from sectorcast_train.workers import IN_PROCESS, Workers

# Regulations and storms are known only hours ahead, so each day has several issue times.
ISSUE_STEP_S = 3 * HOUR_S
# Days of past observations that a day's rows see, used in rotation. The coefficients of static route attributes can
# be identified only when there are few or no observations.
OBSERVATION_WINDOW_DAYS = (np.inf, 0, np.inf, 2, np.inf)
SIMULATED_FLIGHTS_PER_DAY = 1200
SIMULATED_RATE_FACTORS = (1.5, 1.5, 1.5, 1 / 1.5, 1 / 1.5, 1 / 1.5)
# Share of a source's days that precede its test period, and a simulated change of unit rates.
HISTORY_SHARE = 2 / 3


@dataclass(frozen=True, eq=False)
class RouteSource:
    traffic: Source
    charging: Charging | None = None
    # Maps an airport code to the name of its city.
    cities: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def catalogue(self) -> Catalogue:
        catalogue = build_catalogue(self.traffic.update_log.final_flights, self.cities)
        if catalogue.choices.is_empty():
            raise InputError("no flight has known airports, a time, and a route or track", self.traffic.name)
        return catalogue

    def list_days_s(self, start_s: float, end_s: float) -> list[float]:
        """Return the UTC midnights in [`start_s`, `end_s`) of the days with at least one observed route."""
        days_s = (self.catalogue.choices["departure"].dt.epoch("s") // DAY_S * DAY_S).unique().sort()
        return [float(day_s) for day_s in days_s if start_s <= day_s < end_s]

    def select_departures(self, start_s: float, end_s: float) -> pl.DataFrame:
        departure = build_departure_time_expression()
        in_period = departure.is_between(to_datetime(start_s), to_datetime(end_s), closed="left")
        return self.traffic.update_log.final_flights.filter(in_period)

    def build_conditions(self, as_of_s: float, candidates: Sequence[Candidate] = ()) -> RouteConditions:
        # Simulated flights are filed before any regulation is issued. Including simulated regulations would teach the
        # model that flights never avoid one.
        versions = () if self.traffic.simulated else self.traffic.update_log.regulations
        regulations = [
            regulation
            for regulation in select_current_regulations(versions, as_of_s)
            if any(period.end.timestamp() > as_of_s for period in regulation.periods)
        ]
        return RouteConditions(
            charging=self.charging,
            airspace=next(iter(self.traffic.airspaces.values()), None),
            regulations=regulations,
            airspaces=self.traffic.airspaces,
            storms=build_storm_outlook(self.traffic.radar(as_of_s), as_of_s, MemoryCache()),
            candidates=candidates,
        )


def simulate_rate_changes(seed: int, days: float) -> World:
    """Simulate a world in which unit rates rise in some zones and fall in others after `HISTORY_SHARE` of `days`."""
    zones = np.random.default_rng(seed).permutation(ZONE_COUNT) + 1
    changes = tuple(
        RateChange(f"Z{zone:02}", int(days * HISTORY_SHARE), factor)
        for zone, factor in zip(zones, SIMULATED_RATE_FACTORS, strict=False)
    )
    scenario = replace(build_scenario(seed, days), flights_per_day=SIMULATED_FLIGHTS_PER_DAY, rate_changes=changes)
    return simulate(scenario)


def build_simulated_route_source(world: World) -> RouteSource:
    return RouteSource(build_simulated_source(world), world.charging)


class RouteRows(NamedTuple):
    """`flights` has one row per choice, with the columns `airline`, `arrival_hour` and `day_s`."""

    choices: ChoiceData
    flights: pl.DataFrame


def build_route_rows(
    sources: Sequence[RouteSource], start_s: float = -np.inf, end_s: float = np.inf, workers: Workers = IN_PROCESS
) -> RouteRows:
    """Build rows for each flight in the period that took one of several routes known at the start of its day."""
    tasks: list[tuple[RouteSource, float, float]] = []
    for source in sources:
        days_s = source.list_days_s(start_s, end_s)
        tasks += zip(repeat(workers.broadcast(source)), days_s, cycle(OBSERVATION_WINDOW_DAYS), strict=False)
    parts = [part for day in workers.map(_build_day_rows, tasks, "Route choices", len(tasks)) for part in day]
    if not parts:
        raise InputError(
            f"no flight chose among routes known from earlier days (days with routes: {len(tasks)}); "
            "provide a longer period",
            "flights",
        )
    choices = ChoiceData(
        np.concatenate([part.choices.counts for part in parts]),
        np.concatenate([part.choices.features for part in parts]),
        np.concatenate([part.choices.is_chosen for part in parts]),
    )
    return RouteRows(choices, pl.concat(part.flights for part in parts))


def _build_day_rows(source: RouteSource, day_s: float, observation_days: float) -> list[RouteRows]:
    catalogue = source.catalogue.select_known_before(day_s)
    if 0 < observation_days < np.inf:
        catalogue = catalogue.select_since(day_s - observation_days * DAY_S)
    flights = source.select_departures(day_s, day_s + DAY_S)
    flights = flights.join(catalogue.classify(flights).drop_nulls(), on="id", maintain_order="left")
    candidates = []
    if not observation_days:
        # Offer the known routes as candidates, without any record of how often they were flown.
        routes = catalogue.routes.select("id", "adep", "ades", "route")
        candidates = msgspec.convert(routes.to_dicts(), list[Candidate])
        catalogue = build_catalogue()
    issue_time = (build_departure_time_expression().dt.epoch("s") // ISSUE_STEP_S * ISSUE_STEP_S).alias("as_of_s")
    parts = []
    for (as_of_s,), departures in flights.group_by(issue_time, maintain_order=True):
        options = build_route_options(departures, as_of_s, catalogue, source.build_conditions(as_of_s, candidates))
        option_ids = options.choice_set.routes["id"].gather(options.route)
        is_chosen = option_ids == departures["route_id"].gather(options.flight)
        choices = ChoiceData(options.counts, options.features.astype(float), is_chosen.to_numpy())
        chosen_counts = np.bincount(options.flight, choices.is_chosen, len(departures))
        usable_rows = np.flatnonzero((options.counts > 1) & (chosen_counts == 1))
        if len(usable_rows):
            attributes = departures.select("airline", arrival_hour=pl.Series(options.arrival_hour), day_s=day_s)
            parts.append(RouteRows(choices.take_flights(usable_rows), attributes[usable_rows]))
    return parts
