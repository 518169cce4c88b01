"""Loading a caller's files.

Each function logs what it read and what it skipped, at level INFO. What it skipped is also appended to `warnings`.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from sectorcast.domain.airport_weather import create_empty_weather_table
from sectorcast.domain.airspace import Airspace, parse_airspace
from sectorcast.domain.charging import Charging
from sectorcast.domain.flights import create_empty_flight_table
from sectorcast.domain.navdata import EMPTY_NAVDATA, Navdata
from sectorcast.domain.radar import RadarFrame
from sectorcast.readers.common.compression import prefix_errors_with_path, read_content
from sectorcast.readers.flight_files import read_flights
from sectorcast.readers.messages import Messages, read_message_file
from sectorcast.readers.navdata import read_navdata
from sectorcast.readers.radar import read_radar
from sectorcast.readers.sector_files import add_companion_files, convert_collection, read_sectors
from sectorcast.readers.sector_files.nest_volumes import read_charging_zones
from sectorcast.readers.unit_rates import read_unit_rates
from sectorcast.utils.errors import InputError

MAX_NOTES_PER_FILE = 20

log = logging.getLogger("sectorcast.files")


def load_airspace(
    *paths: Path, id_property: str | None = None, layer: str | None = None, warnings: list[str] | None = None
) -> Airspace:
    """`paths` are the files of one airspace. Companion files with the same stem, such as a .dbf, need not be listed."""
    file = read_sectors(add_companion_files(paths), id_property, layer)
    with prefix_errors_with_path(paths[0]):
        airspace = parse_airspace(file.geojson)
    notes = [*file.notes, *airspace.notes]
    if airspace.ignored_properties:
        notes.append(f"properties not used: {', '.join(airspace.ignored_properties)}")
    for note in notes:
        log.info("%s: %s", paths[0].name, note)
    if warnings is not None:
        warnings += [f"{paths[0].name}: {note}" for note in notes]
    return airspace


def convert_airspace(geojson: Mapping[str, Any], id_property: str | None, warnings: list[str]) -> Airspace:
    airspace = parse_airspace(convert_collection(dict(geojson), id_property).geojson)
    warnings += airspace.notes
    return airspace


def load_updates(
    paths: Sequence[Path],
    format: str | None,
    zone: str | None,
    day_first: bool | None,
    warnings: list[str] | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """The flight updates of all files. The other arguments but `warnings` are passed to `read_flights`."""
    tables = [create_empty_flight_table()]
    for path in paths:
        file = read_flights(path, format, zone, day_first, columns=columns, sheet=sheet)
        summary = f"{file.rows_read:,} {file.format} rows, {file.updates['id'].n_unique():,} flights"
        report_file(path, summary, [*file.dropped, *file.notes], warnings)
        tables.append(file.updates)
    return pl.concat(tables, rechunk=True)


def load_charging(
    zones: Path | None, zone_list: Path | None, rates: Sequence[Path] | None, day_first: bool | None
) -> Charging | None:
    """`zones` is an `.are` or GeoJSON file, `zone_list` the `.sls` file of an `.are`, and `rates` are `.ur` files."""
    if not (zones or zone_list or rates):
        return None
    if not zones or not rates:
        raise InputError("charges need both --zones and --rates")
    if ".are" in zones.name.lower():
        with prefix_errors_with_path(zones):
            geojson = read_charging_zones(read_content(zones), read_content(zone_list) if zone_list else None)
            airspace = parse_airspace(geojson)
    else:
        airspace = load_airspace(zones)
    tables = []
    for path in rates:
        with prefix_errors_with_path(path):
            tables.append(read_unit_rates(read_content(path), day_first))
    return Charging(airspace, pl.concat(tables))


def load_navdata(path: Path | None, warnings: list[str] | None = None) -> Navdata:
    if path is None:
        return EMPTY_NAVDATA
    with prefix_errors_with_path(path):
        navdata, dropped = read_navdata(read_content(path))
    report_file(path, f"{navdata.fix_count:,} fixes, {len(navdata.airways):,} airways", dropped, warnings)
    return navdata


def load_messages(
    paths: Sequence[Path] | None,
    as_of_s: float,
    airspace: str | None,
    navdata: Navdata,
    warnings: list[str] | None = None,
) -> Messages:
    """The regulations, flight messages and weather of all files. A later file may revise an earlier one's advisory."""
    combined = Messages((), (), create_empty_weather_table(), (), (), {})
    for path in paths or ():
        messages = read_message_file(path, as_of_s, airspace, combined.regulations, navdata)
        summary = ", ".join(f"{count:,} {kind}" for kind, count in messages.counts.items()) or "nothing read"
        rejections = [f"item {item.index + 1} refused: {item.reason}" for item in messages.rejected]
        report_file(path, summary, [*rejections, *messages.notes[:MAX_NOTES_PER_FILE]], warnings)
        combined = replace(
            combined,
            regulations=combined.regulations + messages.regulations,
            flights=combined.flights + messages.flights,
            weather=pl.concat([combined.weather, messages.weather]),
        )
    return combined


def load_radar(paths: Sequence[Path] | None) -> list[RadarFrame]:
    frames = []
    for path in paths or ():
        with prefix_errors_with_path(path):
            frames += read_radar(path.read_bytes())
    return frames


def report_file(path: Path, summary: str, notes: Iterable[object], warnings: list[str] | None) -> None:
    log.info("%s: %s", path.name, summary)
    for note in notes:
        log.info("  %s", note)
        if warnings is not None:
            warnings.append(f"{path.name}: {note}")
