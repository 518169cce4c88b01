"""The simulated world of the demo."""

from dataclasses import replace

from sectorcast.domain.airspace import parse_airspace
from sectorcast.schemas.plans import SectorPlan
from sectorcast.simulation.opening_schedule import add_opening_schedule
from sectorcast.simulation.scenario import Scenario
from sectorcast.simulation.world import World, simulate
from sectorcast.utils.units import DAY_S, HOUR_S

# No bundled model was trained on this seed.
DEMO_SEED = 34
# Low enough to produce hotspots at most hours of the day.
SPARE_CAPACITY = 0.9
# The whole previous day is simulated, so that route history and forecasts to score are available from midnight.
BEFORE_MIDNIGHT_S = DAY_S
AFTER_DAY_S = 30 * HOUR_S
# The forecasts issued on a day reach four days past its end.
PLAN_DAYS = 6


def simulate_demo_world(now_s: float) -> World:
    """Return the world for the UTC day of `now_s`. Sectors, fixes and the timetable are the same on every day."""
    days = (BEFORE_MIDNIGHT_S + DAY_S + AFTER_DAY_S) / DAY_S
    start_s = now_s // DAY_S * DAY_S - BEFORE_MIDNIGHT_S
    return simulate(Scenario(DEMO_SEED, start_s, days, flights_per_day=3500, storms=1, spare_capacity=SPARE_CAPACITY))


def add_demo_plan(world: World) -> tuple[World, SectorPlan]:
    """Return `world` with collapsed sectors, and the plan that opens them."""
    geojson, plan = add_opening_schedule(world.airspace_geojson, world.airspace, world.scenario.start_s, PLAN_DAYS)
    return replace(world, airspace_geojson=geojson, airspace=parse_airspace(geojson)), plan
