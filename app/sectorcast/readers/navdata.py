"""Reader for a navdata table, with one row per fix or per fix of an airway."""

from collections import defaultdict

import polars as pl

from sectorcast.domain.navdata import AirwayFix, Navdata, Position
from sectorcast.readers.common.row_validation import COORDINATE_CHECKS, Dropped, RowValidationReport
from sectorcast.readers.common.tables import ROW_NUMBER, list_aliases, read_table
from sectorcast.utils.errors import InputError

_COLUMNS = {
    "name": ("name", "ident", "fix"),
    "lat": ("lat", "latitude", "latitude_deg"),
    "lon": ("lon", "longitude", "longitude_deg"),
    "airway": ("airway",),
    "sequence": ("sequence", "seq"),
}
_DESIGNATOR_PATTERN = r"^[A-Z0-9]{1,11}$"


def read_navdata(content: bytes) -> tuple[Navdata, tuple[Dropped, ...]]:
    """Read a CSV or Parquet table, and return the navdata and the dropped rows.

    Without a `sequence` column, the fixes of an airway are in row order.
    """
    table = read_table(content, list_aliases(_COLUMNS))
    # In a table with `ident`, the column `name` is a navaid's long name.
    columns = _COLUMNS | {"name": ("ident",)} if table.has_columns("ident") else _COLUMNS
    report = RowValidationReport()
    frame = _validate_rows(table.select_columns(columns, required=("name", "lat", "lon")).frame, report)
    if frame.is_empty():
        causes = "".join(f"; row {dropped.first_rows[0]}, {dropped.reason}" for dropped in report.dropped[:3])
        raise InputError(f"no row contains a valid fix{causes}")
    fixes: dict[str, list[Position]] = defaultdict(list)
    for name, lat, lon in frame.select("name", "lat", "lon").unique().sort(pl.all()).iter_rows():
        fixes[name].append((lat, lon))
    airways: dict[str, list[AirwayFix]] = defaultdict(list)
    airway_rows = frame.drop_nulls("airway").sort("sequence", ROW_NUMBER)
    for airway, name, lat, lon in airway_rows.select("airway", "name", "lat", "lon").iter_rows():
        airways[airway].append((name, (lat, lon)))
    navdata = Navdata(
        {name: tuple(positions) for name, positions in fixes.items()},
        {airway: tuple(airway_fixes) for airway, airway_fixes in airways.items()},
    )
    return navdata, tuple(report.dropped)


def _validate_rows(frame: pl.DataFrame, report: RowValidationReport) -> pl.DataFrame:
    name, lat, lon, airway, sequence = map(pl.col, _COLUMNS)
    frame = frame.with_columns(pl.col("name", "airway").cast(pl.String).str.to_uppercase())
    frame = report.parse_numbers(frame, "lat", "lon", "sequence")
    frame = frame.filter(pl.struct(*_COLUMNS).is_first_distinct())
    has_sequence = airway.is_not_null() & sequence.is_not_null()
    checks = {
        "name: missing": name.is_null(),
        "name: not up to 11 letters and digits": ~name.str.contains(_DESIGNATOR_PATTERN),
        "the fix has no lat or lon": lat.is_null() | lon.is_null(),
        **COORDINATE_CHECKS,
        "airway: not up to 11 letters and digits": ~airway.str.contains(_DESIGNATOR_PATTERN),
        "sequence: missing, though other fixes of the airway have one": (
            sequence.is_null() & has_sequence.any().over("airway")
        ),
        "sequence: an earlier fix of the airway has the same": (
            has_sequence & ~pl.struct(airway, sequence).is_first_distinct()
        ),
    }
    return report.drop_invalid_rows(frame, checks)
