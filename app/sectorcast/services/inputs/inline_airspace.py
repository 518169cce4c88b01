"""Decoding sectors that are sent with a request instead of being stored."""

from typing import Any

from sectorcast.domain.airspace import Airspace, parse_airspace
from sectorcast.readers.sector_files.geojson import reproject_collection
from sectorcast.services.inputs.decoding import decode_json
from sectorcast.utils.memory_cache import memoize


@memoize(max_entries=1)
def decode_airspace(geojson: bytes) -> Airspace:
    """Cached, because a caller that sends sectors inline repeats them in every request."""
    return parse_airspace(reproject_collection(decode_json(geojson, dict[str, Any]), notes=[]))
