"""Builds a simulated world from a scenario. The result is deterministic."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from sectorcast.domain.airspace import Airspace
from sectorcast.domain.charging import Charging
from sectorcast.domain.radar import RECENT_FRAME_COUNT, RadarFrame
from sectorcast.engine.trajectory.trajectories import build_trajectories
from sectorcast.simulation.airport_weather import generate_airport_weather, generate_weather_reports
from sectorcast.simulation.capacities import (
    Capacities,
    compute_hourly_demand,
    estimate_regulation_probability,
    find_location_entries,
    generate_capacities,
)
from sectorcast.simulation.charging_zones import generate_charging, generate_zones
from sectorcast.simulation.disruptions import sample_disruptions
from sectorcast.simulation.flight_simulation import initialize_flight_simulation
from sectorcast.simulation.flow_control import issue_regulations
from sectorcast.simulation.network import Network, build_network
from sectorcast.simulation.operations import Operations
from sectorcast.simulation.plans import build_filed_flight_table, generate_flight_plans
from sectorcast.simulation.regions import BoundingBox, RegionAirports, get_region_airports
from sectorcast.simulation.route_preferences import choose_routes, choose_routes_by_length
from sectorcast.simulation.runways import Runways
from sectorcast.simulation.scenario import MONDAY_1_JUNE_2026_S, Scenario
from sectorcast.simulation.sector_maps import GeoJson, random_sector_map
from sectorcast.simulation.slot_allocator import SlotAllocator
from sectorcast.simulation.storms import Storms, generate_storms
from sectorcast.simulation.timetable import Legs, generate_typical_day, repeat_daily
from sectorcast.simulation.updates import build_update_table
from sectorcast.simulation.winds import Winds, generate_winds
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.memory_cache import memoize
from sectorcast.utils.units import BIN_DURATION_S, floor_to_bin_s


@dataclass(frozen=True, eq=False)
class World:
    scenario: Scenario
    airspace_geojson: GeoJson
    airspace: Airspace
    recording: UpdateLog
    airport_capacities: pl.DataFrame
    weather: pl.DataFrame
    zones_geojson: GeoJson
    charging: Charging
    box: BoundingBox
    # Ground truth, which must not be given to a forecast. `route_choices` has one row per flight `id` and alternative.
    storms: Storms
    network: Network
    route_choices: pl.DataFrame

    @property
    def airspaces(self) -> dict[str, Airspace]:
        """The airspace, keyed by the name that sector regulations use."""
        return {self.scenario.airspace_name: self.airspace}

    def radar(self, time_s: float) -> RadarFrame:
        """Render the radar frame at the Unix time `time_s`."""
        return self.storms.render_radar(self.box, time_s)

    def get_recent_radar_frames(self, as_of_s: float) -> list[RadarFrame]:
        """Return the frames at the most recent bin boundaries before `as_of_s`, newest first."""
        newest_s = floor_to_bin_s(as_of_s - 1)
        return [self._cached_radar(newest_s - age * BIN_DURATION_S) for age in range(RECENT_FRAME_COUNT)]

    @cached_property
    def _cached_radar(self) -> Callable[[float], RadarFrame]:
        return memoize(max_entries=16)(self.radar)


def simulate(scenario: Scenario) -> World:
    airports = get_region_airports(scenario.region)
    winds = generate_winds(scenario)
    typical_day = generate_typical_day(scenario, airports)
    network = build_network(scenario, airports, typical_day)
    capacities = _design_airspace(scenario, airports, typical_day, network, winds)
    zones_geojson = generate_zones(scenario, airports)
    charging = generate_charging(scenario, zones_geojson)
    storms = generate_storms(scenario, airports.box)
    weather = generate_airport_weather(scenario, airports, storms, winds)

    legs = repeat_daily(scenario, typical_day)
    regulation_probability = estimate_regulation_probability(capacities, network.routes)
    choices = choose_routes(scenario, legs, network, charging, regulation_probability, storms)
    plans = generate_flight_plans(legs, choices.route, network, winds, scenario.create_event_rng("levels"))
    filed_flights = build_filed_flight_table(legs, airports, plans)
    trajectories = build_trajectories(filed_flights)
    airspaces = {scenario.airspace_name: capacities.airspace}
    entries = find_location_entries(capacities.locations, filed_flights, trajectories, airspaces)
    entry_step = scenario.find_step_indices(trajectories.takeoff_s[entries.flight] + entries.offset_s)
    demand = compute_hourly_demand(entries.regulation, entry_step, (len(capacities.locations), len(scenario.steps_s)))
    regulations = issue_regulations(scenario, capacities, demand, storms, weather)

    disruptions = sample_disruptions(scenario, legs, weather)
    rates = {f"{kind}_per_hour": capacities.per_hour[capacities.kind == kind] for kind in ("arrivals", "departures")}
    operations = Operations(
        scenario,
        legs,
        trajectories.planned_flight_time_s,
        disruptions,
        SlotAllocator(regulations, capacities.locations, entries),
        Runways(scenario, weather, **rates),
        initialize_flight_simulation(plans, storms, scenario.create_event_rng("crews")),
    )
    operations.run(scenario.steps_s[0])
    return World(
        scenario=scenario,
        airspace_geojson=capacities.airspace_geojson,
        airspace=capacities.airspace,
        recording=UpdateLog(build_update_table(filed_flights, disruptions, operations), tuple(regulations)),
        airport_capacities=pl.DataFrame({"airport": airports.icao, **rates}),
        weather=generate_weather_reports(scenario, airports, weather),
        zones_geojson=zones_geojson,
        charging=charging,
        box=airports.box,
        storms=storms,
        network=network,
        route_choices=choices.table.select(filed_flights["id"].gather(choices.table["row"]), pl.exclude("row")),
    )


def _design_airspace(
    scenario: Scenario, airports: RegionAirports, typical_day: Legs, network: Network, winds: Winds
) -> Capacities:
    """Generate sectors and capacities for `typical_day` on a fixed date, so that they do not depend on `start_s`."""
    rng = scenario.create_layout_rng("airspace")
    date_s = MONDAY_1_JUNE_2026_S
    legs = typical_day._replace(sobt_s=typical_day.sobt_s + date_s, sibt_s=typical_day.sibt_s + date_s)
    plans = generate_flight_plans(legs, choose_routes_by_length(network, legs, rng), network, winds, rng)
    seed = int(rng.integers(2**32))
    sector_map = random_sector_map(plans.paths.lat, plans.paths.lon, scenario.sectors, scenario.layered, seed)
    return generate_capacities(scenario, airports, sector_map, build_filed_flight_table(legs, airports, plans))
