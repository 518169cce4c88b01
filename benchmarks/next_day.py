"""The error in sector entries of a simulated next day without filed routes, for three methods of predicting routes.

python -m benchmarks.next_day
"""

from dataclasses import replace

import numpy as np
import polars as pl

from sectorcast.domain.snapshot import TrafficSnapshot
from sectorcast.engine.routes.catalogue import build_catalogue
from sectorcast.forecast.flow.features import FlowWindow
from sectorcast.forecast.flow.predict import forecast_flow
from sectorcast.forecast.route_choice.alternatives import build_routed_context
from sectorcast.inference.bundle import find_bundle, load_bundle
from sectorcast.simulation.world import simulate
from sectorcast.state.reference_data import FixedCatalogue, ReferenceData
from sectorcast.utils.memory_cache import MemoryCache
from sectorcast.utils.units import BINS_PER_HOUR, DAY_S, HOUR_S
from sectorcast_train.data.simulated import build_scenario, build_simulated_source
from sectorcast_train.samples.ground_truth import GroundTruth

SEEDS = (101, 105, 108)
DAYS = 21
SCORED_DAYS = 4
BIN_COUNT = 6 * BINS_PER_HOUR


def main() -> None:
    bundle = load_bundle(find_bundle("default"))
    cache = MemoryCache()
    for seed in SEEDS:
        world = simulate(build_scenario(seed, DAYS))
        truth = GroundTruth(build_simulated_source(world), world.airspace)
        errors = []
        for day in range(DAYS - SCORED_DAYS, DAYS):
            midnight_s = world.scenario.start_s + day * DAY_S
            as_of_s = midnight_s - 6 * HOUR_S
            flown = world.recording.flights_at(as_of_s, latest_s=as_of_s).drop_nulls("route")
            plans = world.recording.flights_at(as_of_s, midnight_s, midnight_s + DAY_S)
            last_routes = (
                flown.sort("eobt")
                .unique(["callsign", "adep", "ades"], keep="last")
                .select("callsign", "adep", "ades", "route")
            )
            with_last_route = (
                plans.drop("route").join(last_routes, ["callsign", "adep", "ades"], "left").select(plans.columns)
            )
            without_catalogue = ReferenceData(world.airspaces, charging=world.charging)
            methods: dict[str, tuple[pl.DataFrame, ReferenceData]] = {
                "route choice": (
                    plans,
                    replace(without_catalogue, catalogue_source=FixedCatalogue(build_catalogue(flown))),
                ),
                "last flown route": (with_last_route, without_catalogue),
                "great circles": (plans, without_catalogue),
            }
            for hour in (6, 12):
                window = FlowWindow(as_of_s, BIN_COUNT, (6 + hour) * BINS_PER_HOUR)
                actual = truth.get_targets(window.start_s, BIN_COUNT)[..., 0]
                no_history = truth.get_history(as_of_s, 0)
                for name, (flights, reference) in methods.items():
                    context = build_routed_context(TrafficSnapshot(as_of_s, flights), reference, bundle, cache)
                    forecast = forecast_flow(context, world.airspace, window, no_history, bundle)
                    error = forecast.entries.mean - actual
                    hourly = error.reshape(len(error), -1, BINS_PER_HOUR).sum(axis=2)
                    errors.append((name, np.abs(error).mean(), np.abs(hourly).mean()))
        table = pl.DataFrame(errors, ["routes", "MAE per 10 min", "MAE per hour"], orient="row")
        print(f"Simulated world {seed}", table.group_by("routes", maintain_order=True).mean())


if __name__ == "__main__":
    main()
