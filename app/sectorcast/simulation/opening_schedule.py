"""Collapsed sectors and a daily opening schedule for a simulated airspace."""

import itertools
from typing import Any

import numpy as np
import shapely

from sectorcast.domain.airspace import Airspace, Sector
from sectorcast.schemas.plans import ScheduleRow, SectorPlan
from sectorcast.simulation.sector_maps import GeoJson
from sectorcast.utils.units import DAY_S, HOUR_S, to_datetime

# A collapsed sector's limits, relative to the highest of its parts.
COLLAPSED_LIMIT_RATIO = 1.15
# From each UTC hour on: the number of open sectors in every centre.
DAILY_SCHEDULE = ((0, 1), (4, 2), (5, 4), (21, 2), (23, 1))


def add_opening_schedule(
    geojson: GeoJson, airspace: Airspace, start_s: float, day_count: int
) -> tuple[GeoJson, SectorPlan]:
    """Make four adjacent sectors of each layer a centre, which opens one, two or four sectors.

    Return `geojson` with the collapsed sectors, and a plan for `day_count` days from the midnight `start_s`.
    """
    features = []
    configurations: dict[str, tuple[str, ...]] = {}
    layers = itertools.groupby(airspace.sectors, lambda sector: sector.id[0])
    centres = {name: _select_centre(list(sectors)) for name, sectors in layers}
    for name, sectors in centres.items():
        collapsed = [_build_collapsed_feature(parts) for parts in (sectors, sectors[:2], sectors[2:])]
        features += collapsed
        whole_id, *pair_ids = (feature["properties"]["id"] for feature in collapsed)
        configurations[f"{name}/1"] = (whole_id,)
        configurations[f"{name}/2"] = tuple(pair_ids)
        configurations[f"{name}/4"] = tuple(sector.id for sector in sectors)
    changes = [
        (to_datetime(start_s + day * DAY_S + hour * HOUR_S), sector_count)
        for day in range(day_count)
        for hour, sector_count in DAILY_SCHEDULE
    ]
    ends = [time for time, _ in changes[1:]] + [to_datetime(start_s + day_count * DAY_S)]
    schedule = tuple(
        ScheduleRow(start, end, f"{name}/{sector_count}")
        for name in centres
        for (start, sector_count), end in zip(changes, ends, strict=True)
    )
    return geojson | {"features": [*geojson["features"], *features]}, SectorPlan(configurations, schedule)


def _select_centre(layer: list[Sector]) -> list[Sector]:
    """Return two pairs of adjacent sectors, from the four that are closest to the middle of `layer`."""
    points = shapely.centroid([sector.prisms[0].footprint for sector in layer])
    nearest = np.argsort(shapely.distance(points, shapely.MultiPoint(list(points)).centroid))[:4]

    def sum_pair_distances(order: tuple[int, ...]) -> float:
        return float(shapely.distance(points[list(order[::2])], points[list(order[1::2])]).sum())

    return [layer[index] for index in min(itertools.permutations(sorted(nearest)), key=sum_pair_distances)]


def _build_collapsed_feature(parts: list[Sector]) -> dict[str, Any]:
    part_ids = [part.id for part in parts]
    limits = {
        name: round(COLLAPSED_LIMIT_RATIO * max(getattr(part, name) for part in parts))
        for name in ("capacity_per_hour", "peak_occupancy")
    }
    return {"type": "Feature", "properties": {"id": "+".join(part_ids), "parts": part_ids, **limits}, "geometry": None}
