"""The forecast of hourly airport movements against the deterministic count, on a month of US flights.

python -m benchmarks.airports bts-2006-05.parquet
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.domain.airspace import parse_airspace
from sectorcast.engine.trajectory.trajectories import drop_cancelled_flights
from sectorcast.forecast.flow.airport_counts import count_hourly_movements
from sectorcast.inference.bundle import find_bundle, load_bundle
from sectorcast.readers.flight_files import read_flights
from sectorcast.services.flow import FlowQuery, get_flow_forecast
from sectorcast.services.inputs.sources import InMemoryTrafficSource
from sectorcast.state.reference_data import ReferenceData
from sectorcast.state.update_log import UpdateLog
from sectorcast.utils.arrays import to_float_array
from sectorcast.utils.memory_cache import MemoryCache
from sectorcast.utils.units import DAY_S, HOUR_S

AIRPORT_COUNT = 30
ISSUE_COUNT = 12
HORIZON_MIN = 180
# The flow forecast needs a sector, although only its airports are scored.
GEOMETRY = {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flights", type=Path)
    log = UpdateLog(read_flights(parser.parse_args().flights).updates)
    flown = drop_cancelled_flights(log.final_flights)
    busiest = flown["adep"].value_counts().sort("count", "adep", descending=True)["adep"][:AIRPORT_COUNT]
    capacities = pl.DataFrame({"airport": busiest, "arrivals_per_hour": 60.0, "departures_per_hour": 60.0})
    airspace = parse_airspace({"features": [{"id": "UNUSED", "geometry": GEOMETRY}]})
    reference = ReferenceData({"unused": airspace}, capacities)
    bundle = load_bundle(find_bundle("default"))
    first_day_s = float(np.nanmin(to_float_array(flown["eobt"]))) // DAY_S * DAY_S
    rows = []
    for issue in range(ISSUE_COUNT):
        as_of_s = first_day_s + (2 + 2 * issue) * DAY_S + (12 + issue) * HOUR_S
        source = InMemoryTrafficSource(as_of_s, log, reference)
        result = get_flow_forecast(FlowQuery("unused", HORIZON_MIN, history={}), source, bundle, MemoryCache())
        assert result.airports
        starts_s = result.airports.window.starts_s
        hours = result.airports.hour_movements
        forecast = np.array([hours.mean, hours.compute_quantile(0.1), hours.compute_quantile(0.9)])
        for index, (airport, movement) in enumerate(result.airports.series):
            is_departure = movement == "departures"
            code_field, time_field = ("adep", "atot") if is_departure else ("ades", "aldt")
            times_s = np.sort(to_float_array(flown[time_field].filter(flown[code_field] == airport)))
            actual = np.searchsorted(times_s, starts_s + HOUR_S) - np.searchsorted(times_s, starts_s)
            planned = count_hourly_movements(result.context, get_airports().find_index(airport), starts_s)
            rows.append([actual, planned[is_departure].planned, *forecast[:, index]])
    for movement, first in (("arrivals", 0), ("departures", 1)):
        actual, planned, mean, p10, p90 = np.array(rows[first::2]).swapaxes(0, 1)
        print(
            f"{movement}: mean {actual.mean():.1f} an hour, mean absolute error {abs(mean - actual).mean():.2f} "
            f"(deterministic {abs(planned - actual).mean():.2f}), bias {(mean - actual).mean():+.2f}, "
            f"{((p10 <= actual) & (actual <= p90)).mean():.0%} from p10 to p90"
        )


if __name__ == "__main__":
    main()
