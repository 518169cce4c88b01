"""Storing and reading airspaces, airport capacities, charging zones, unit rates and navigation data."""

from collections.abc import Sequence
from typing import Any

import msgspec
import polars as pl

from sectorcast.domain.airport_capacities import AirportCapacity, build_capacity_table
from sectorcast.domain.airspace import Airspace, parse_airspace
from sectorcast.domain.navdata import EMPTY_NAVDATA, Navdata
from sectorcast.readers.navdata import read_navdata
from sectorcast.schemas.airspaces import AirspaceSummary
from sectorcast.schemas.reference import NavdataStored, Stored
from sectorcast.services.inputs.flight_decoding import DecodedFlights, ValidatedFlights, validate_flights
from sectorcast.storage.documents import DocumentRepository
from sectorcast.storage.reference import SINGLETON_NAME, ReferenceRepository, to_parquet

_NAVDATA_SCHEMA = {"name": pl.String, "lat": pl.Float64, "lon": pl.Float64, "airway": pl.String, "sequence": pl.Int64}


def summarize_airspace(name: str, airspace: Airspace, has_plan: bool = False) -> AirspaceSummary:
    sectors = airspace.sectors
    return AirspaceSummary(
        name,
        airspace.version,
        len(sectors),
        sum(len(sector.prisms) for sector in sectors),
        sum(sector.capacity_per_hour is not None or sector.peak_occupancy is not None for sector in sectors),
        list(airspace.ignored_properties),
        has_plan,
    )


def store_airspace(reference: ReferenceRepository, name: str, airspace: Airspace, content: bytes) -> AirspaceSummary:
    """`content` is the GeoJSON of `airspace`, stored unchanged."""
    summary = msgspec.structs.asdict(summarize_airspace(name, airspace))
    del summary["name"], summary["has_plan"], summary["notes"]
    reference.airspaces.put(name, content, summary, airspace)
    return summarize_airspace(name, airspace, name in _list_plan_names(reference))


def list_stored_airspaces(reference: ReferenceRepository) -> list[AirspaceSummary]:
    plan_names = _list_plan_names(reference)
    return [
        AirspaceSummary(document.name, **document.summary, has_plan=document.name in plan_names)
        for document in reference.airspaces.list_documents()
    ]


def _list_plan_names(reference: ReferenceRepository) -> set[str]:
    return {document.name for document in reference.plans.list_documents()}


def store_airport_capacities(reference: ReferenceRepository, capacities: Sequence[AirportCapacity]) -> Stored:
    table = build_capacity_table(capacities)
    return _store_singleton(reference.airport_capacities, to_parquet(table), len(table))


def store_charging_zones(reference: ReferenceRepository, geojson: dict[str, Any]) -> Stored:
    zone_count = len(parse_airspace(geojson).sectors)
    return _store_singleton(reference.charging_zones, msgspec.json.encode(geojson), zone_count)


def add_unit_rates(reference: ReferenceRepository, rates: pl.DataFrame) -> Stored:
    """A rate replaces the stored one with the same `zone` and `start`."""

    def merge_rates(stored: pl.DataFrame | None) -> tuple[bytes, dict[str, Any]]:
        table = (rates if stored is None else pl.concat([stored, rates])).unique(["zone", "start"], keep="last")
        return to_parquet(table.sort("zone", "start")), {"count": len(table)}

    document = reference.unit_rates.update(SINGLETON_NAME, merge_rates)
    return Stored(document.version, document.summary["count"])


def read_stored_table(repository: DocumentRepository[pl.DataFrame]) -> pl.DataFrame:
    return pl.read_parquet(repository.get_content(SINGLETON_NAME))


def store_navdata(reference: ReferenceRepository, csv_content: bytes) -> NavdataStored:
    navdata, dropped = read_navdata(csv_content)
    summary = {"fixes": navdata.fix_count, "airways": len(navdata.airways)}
    document = reference.navdata.put(SINGLETON_NAME, navdata.to_bytes(), summary)
    warnings = [
        f"{group.count} rows dropped: {group.reason} (row {', '.join(map(str, group.first_rows))})" for group in dropped
    ]
    return NavdataStored(document.version, **summary, warnings=warnings)


def get_navdata_table(reference: ReferenceRepository) -> pl.DataFrame:
    """The stored fixes and airways, in the columns that `store_navdata` reads."""
    navdata = Navdata.from_bytes(reference.navdata.get_content(SINGLETON_NAME))
    airway_rows = [
        (name, *position, airway, sequence)
        for airway, fixes in navdata.airways.items()
        for sequence, (name, position) in enumerate(fixes, 1)
    ]
    airway_fixes = {row[:3] for row in airway_rows}
    all_fixes = [(name, *position) for name, positions in navdata.fixes.items() for position in positions]
    other_rows = [(*fix, None, None) for fix in all_fixes if fix not in airway_fixes]
    return pl.DataFrame([*airway_rows, *other_rows], _NAVDATA_SCHEMA, orient="row")


def validate_with_stored_navdata(
    reference: ReferenceRepository, flights: DecodedFlights, allow_repeated_ids: bool = False
) -> ValidatedFlights:
    """Like `validate_flights`. The navigation data is read only if a route is given as text."""
    navdata = EMPTY_NAVDATA if flights.route_text is None else reference.get_navdata()
    return validate_flights(flights, navdata, allow_repeated_ids)


def _store_singleton(repository: DocumentRepository[Any], content: bytes, item_count: int) -> Stored:
    return Stored(repository.put(SINGLETON_NAME, content, {"count": item_count}).version, item_count)
