"""Sources and archives of simulated traffic."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from sectorcast.simulation.scenario import MONDAY_1_JUNE_2026_S, Scenario
from sectorcast.simulation.world import World, simulate
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.units import DAY_S
from sectorcast_train.data.archive import Archive
from sectorcast_train.data.daily_partitions import write_partitions
from sectorcast_train.data.sources import RadarLookup, Source

# Region, flights per day, sector count, storm intensity, whether sectors are layered, spare capacity.
# The last digit of the seed selects a row.
_SCENARIO_PRESETS = (
    ("core", 3500, 70, 0.9, True, 1.0),
    ("southwest", 2000, 40, 0.6, False, 1.0),
    ("europe", 5000, 110, 1.0, True, 1.0),
    ("north", 1500, 30, 0.3, True, 1.0),
    ("southeast", 3000, 80, 1.0, False, 1.0),
    ("core", 3000, 60, 0.3, True, 1.1),
    ("europe", 4000, 90, 0.0, True, 2.5),
    ("southeast", 1200, 30, 0.0, True, 3.0),
    ("southwest", 2500, 50, 0.2, True, 1.3),
    ("north", 2500, 45, 0.5, False, 0.95),
)


def build_scenario(seed: int, days: float) -> Scenario:
    preset = _SCENARIO_PRESETS[seed % len(_SCENARIO_PRESETS)]
    region, flights_per_day, sector_count, storms, is_layered, spare_capacity = preset
    start_s = MONDAY_1_JUNE_2026_S + seed % 1000 * DAY_S
    return Scenario(
        seed, start_s, days, flights_per_day, sector_count, region, storms, is_layered, spare_capacity=spare_capacity
    )


def build_simulated_archive(seed: int, days: float, directory: Path) -> Archive:
    world = simulate(build_scenario(seed, days))
    partitions = write_partitions(directory / f"world-{seed}", [world.recording.updates])
    without_flights = replace(
        world, recording=UpdateLog(regulations=world.recording.regulations), route_choices=world.route_choices.clear()
    )
    return Archive(build_simulated_source(without_flights), partitions, partial(_load_radar, without_flights))


def build_simulated_source(world: World) -> Source:
    scenario = world.scenario
    return Source(
        f"simulated traffic (seed {scenario.seed})",
        world.recording,
        (scenario.start_s, scenario.end_s),
        simulated=True,
        airspaces=world.airspaces,
        weather=world.weather,
        radar=world.get_recent_radar_frames,
        airport_capacities=world.airport_capacities,
    )


def _load_radar(world: World, start_s: float, end_s: float) -> RadarLookup:
    """Use a copy of `world`, because a world with cached frames cannot be pickled for a worker."""
    return replace(world).get_recent_radar_frames
