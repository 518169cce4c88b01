"""Simulated traffic in three sizes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl

from sectorcast.domain.flights import ACTUAL_TIME_FIELDS, flatten_points
from sectorcast.formatters.common import encode_flights_json
from sectorcast.simulation.scenario import Scenario
from sectorcast.simulation.sector_maps import random_sector_map
from sectorcast.simulation.world import World, simulate
from sectorcast.utils.units import BIN_DURATION_S, HOUR_S, to_datetime

Json = dict[str, Any]
# The index of flights and of sectors.
SIZES = {"small": (70, 12), "usual": (7000, 128), "tenfold": (70_000, 1280)}
USUAL_FLIGHT_COUNT = SIZES["usual"][0]


def simulate_busy_world() -> World:
    return simulate(Scenario(seed=100, flights_per_day=14_000, sectors=128, region="europe", storms=1))


@dataclass(frozen=True)
class Workload:
    world: World
    size: str

    @property
    def as_of_s(self) -> float:
        return self.world.scenario.start_s + 13 * HOUR_S

    def format_time(self, offset_h: float = 0) -> str:
        return to_datetime(self.as_of_s + offset_h * HOUR_S).isoformat()

    @cached_property
    def flights(self) -> pl.DataFrame:
        """Flights with routes. Beyond the usual size they are copies, each shifted in time and latitude."""
        known = self.world.recording.flights_at(self.as_of_s, self.as_of_s - 5 * HOUR_S)
        known = known.drop("known_at").with_columns(track=pl.lit(None, known.schema["track"]))
        usual = known.sort("eobt", "id")[:USUAL_FLIGHT_COUNT]
        count = SIZES[self.size][0]
        if count < USUAL_FLIGHT_COUNT:
            return usual.gather_every(USUAL_FLIGHT_COUNT // count)
        return pl.concat(
            usual.with_columns(
                pl.col("id", "callsign", "registration") + f"{copy_index or ''}",
                pl.col("eobt", "sibt", "ctot", *ACTUAL_TIME_FIELDS) - pl.duration(minutes=copy_index, time_unit="ms"),
                pl.col("route").list.eval(pl.element().struct.with_fields(pl.field("lat") + copy_index / 100)),
            )
            for copy_index in range(count // USUAL_FLIGHT_COUNT)
        )

    @cached_property
    def sectors(self) -> Json:
        points = flatten_points(self.world.recording.final_flights["route"])[1]
        collection = random_sector_map(points["lat"].to_numpy(), points["lon"].to_numpy(), SIZES[self.size][1], True, 1)
        for feature in collection["features"]:
            feature["properties"]["capacity_per_hour"] = 45
        return collection

    @cached_property
    def sector_ids(self) -> list[str]:
        return list(dict.fromkeys(feature["properties"]["id"] for feature in self.sectors["features"]))

    @property
    def airports(self) -> list[str]:
        """Arrival airports, the busiest first."""
        return self.flights["ades"].value_counts().sort("count", "ades", descending=True)["ades"].to_list()

    @cached_property
    def regulations(self) -> list[Json]:
        """Regulations on a third of the sectors, and on up to as many airports."""
        sectors = self.sector_ids[::3]
        locations = [{"airspace": "bench", "sector": sector} for sector in sectors]
        locations += [{"arrivals": airport} for airport in self.airports[: len(sectors)]]
        periods = [{"start": self.format_time(0.5), "end": self.format_time(3), "rate_per_hour": 40}]
        return [
            {"id": f"R{index}", "location": location, "periods": periods} for index, location in enumerate(locations)
        ]

    @property
    def partly_routed_flights(self) -> pl.DataFrame:
        """Only departed flights keep their route. They are the observations for route choice."""
        return self.flights.with_columns(pl.when(pl.col("atot").is_not_null()).then("route").alias("route"))

    def build_radar_item(self, age_bins: int) -> Json:
        frame = self.world.radar(self.as_of_s - 300 - BIN_DURATION_S * age_bins)
        dbz = np.nan_to_num(frame.dbz, neginf=-32)
        scale = {"small": 0.1, "usual": 1, "tenfold": 10}[self.size] ** 0.5
        rows, columns = ((np.arange(int(size * scale)) / scale).astype(int) for size in dbz.shape)
        box = list(map(float, self.world.box))
        return {"time": to_datetime(frame.time_s), "bbox": box, "dbz": dbz[np.ix_(rows, columns)].tolist()}

    def build_plan_messages(self) -> str:
        """Return every fifth flight as an ICAO flight plan message."""
        return "\n".join(
            f"(FPL-M{index}-IS-A320/M-S/C-{adep}{eobt:%H%M}-N0450F350 DCT 48N004E DCT-{ades}0130-DOF/{eobt:%y%m%d})"
            for index, (adep, ades, eobt) in enumerate(self.flights.select("adep", "ades", "eobt")[::5].iter_rows())
        )


def encode_flights(flights: pl.DataFrame) -> msgspec.Raw:
    return msgspec.Raw(encode_flights_json(flights))
