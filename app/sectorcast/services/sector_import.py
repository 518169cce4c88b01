"""Reading uploaded sector files into an airspace."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from sectorcast.domain.airspace import Airspace, parse_airspace
from sectorcast.readers.common.compression import MemoryFile
from sectorcast.readers.sector_files import convert_collection, read_sectors
from sectorcast.schemas.files import SectorOptions
from sectorcast.services.inputs.decoding import JSON_START_PATTERN, decode_json


@dataclass(frozen=True)
class ImportedSectors:
    airspace: Airspace
    # The GeoJSON of `airspace`, which is the upload itself if that needed no conversion.
    content: bytes
    property_names: list[str]
    notes: list[str]


def import_sector_files(files: Sequence[MemoryFile], options: SectorOptions, limit_mb: int) -> ImportedSectors:
    decode_geojson = partial(decode_json, value_type=dict[str, Any])
    original = None
    if len(files) == 1 and not files[0].suffix and JSON_START_PATTERN.match(files[0].content):
        original = decode_geojson(files[0].content)
        file = convert_collection(original, options.id_property)
    else:
        file = read_sectors(files, options.id_property, options.layer, limit_mb, decode_geojson)
    airspace = parse_airspace(file.geojson)
    content = files[0].content if file.geojson is original else msgspec.json.encode(file.geojson)
    return ImportedSectors(airspace, content, file.property_names, [*file.notes, *airspace.notes])
