"""Sector outlines for a map."""

import math
from operator import attrgetter

from sectorcast.domain.airspace import Airspace
from sectorcast.engine.sectors.outlines import compute_outlines
from sectorcast.schemas.airspaces import SectorOutline, SectorOutlines
from sectorcast.utils.memory_cache import memoize


@memoize(max_entries=4, key=attrgetter("version"))
def get_sector_outlines(airspace: Airspace) -> SectorOutlines:
    sectors = [
        SectorOutline(
            sector.id,
            [ring.tolist() for ring in outline.rings],
            outline.label.tolist(),
            max(float(outline.floor_fl), 0),
            float(outline.ceiling_fl) if math.isfinite(outline.ceiling_fl) else None,
            sector.capacity_per_hour,
            sector.peak_occupancy,
            [airspace.ids[index] for index in outline.neighbours],
        )
        for sector, outline in zip(airspace.sectors, compute_outlines(airspace), strict=True)
    ]
    return SectorOutlines(airspace.version, sectors, list(airspace.ignored_properties))
