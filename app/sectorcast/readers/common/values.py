"""Parsing of number and boolean columns in spreadsheet formats. Unparseable values become null."""

import polars as pl

from sectorcast.readers.common.tables import ROW_NUMBER
from sectorcast.utils.errors import InputError

_DECIMAL_POINT_PATTERN = r"^[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?$"
_DECIMAL_COMMA_PATTERN = r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$"
_ACCOUNTING_NEGATIVE_PATTERN = r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$"
_FLIGHT_LEVEL_COLUMNS = r"^(.+_)?fl$"
_BOOLEANS_BY_TEXT = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1.00", "1,0", "1,00"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0.00", "0,0", "0,00"), False),
}


def parse_number_columns(frame: pl.DataFrame) -> list[pl.Series]:
    """Parse every column except `ROW_NUMBER` as Float64. NaN and infinity become null.

    A column named `fl` or `*_fl` may have values such as FL350.
    The decimal separator of an ambiguous value such as 1,234 is inferred from its column, else from all columns.
    """
    columns = frame.drop(ROW_NUMBER).get_columns()
    if not all(_is_castable_to_float(column) for column in columns):
        frame = frame.with_columns(
            pl.exclude(ROW_NUMBER)
            .cast(pl.String)
            .str.replace_all(r"[\s'\u2019]", "")
            .str.replace("\u2212", "-")
            .str.replace(_ACCOUNTING_NEGATIVE_PATTERN, "-${1}${2}")
        ).with_columns(pl.col(_FLIGHT_LEVEL_COLUMNS).str.replace(r"(?i)^FL?(\d{1,3})$", "${1}"))
        columns = [_normalize_separators(frame, column.name) for column in columns]
    numbers = [column.cast(pl.Float64, strict=False) for column in columns]
    return [column.set(column.is_infinite().fill_null(False), None).fill_nan(None) for column in numbers]


def parse_boolean_column(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String).str.to_lowercase()
    return text.replace_strict(_BOOLEANS_BY_TEXT, default=None, return_dtype=pl.Boolean)


def is_unparsed(original: pl.Series, parsed: pl.Series) -> pl.Series:
    """Return a mask of the rows where `original` has a value and `parsed` is null."""
    return parsed.is_null() & (original.fill_nan(None) if original.dtype.is_float() else original).is_not_null()


def _is_castable_to_float(column: pl.Series) -> bool:
    return column.dtype != pl.String or column.cast(pl.Float64, strict=False).null_count() == column.null_count()


def _normalize_separators(frame: pl.DataFrame, name: str) -> pl.Series:
    """Rewrite the column `name` with a decimal point and no thousands separator."""
    column = frame[name]
    matches_point = column.str.contains(_DECIMAL_POINT_PATTERN)
    matches_comma = column.str.contains(_DECIMAL_COMMA_PATTERN)
    is_ambiguous = matches_point & matches_comma & column.str.contains(r"[.,]")
    has_decimal_comma = matches_comma & ~matches_point
    if is_ambiguous.any():
        separators = _find_decimal_separators(column.to_frame()) or _find_decimal_separators(frame.drop(ROW_NUMBER))
        if separators == {","}:
            has_decimal_comma = matches_comma
        elif separators != {"."} and (has_ambiguous_comma := is_ambiguous & column.str.contains(",")).any():
            row_number, value = frame.filter(has_ambiguous_comma).select(ROW_NUMBER, name).row(0)
            raise InputError(
                f"row {row_number}, {name}: the comma in {value!r} may be a decimal or a thousands separator; "
                "write numbers with a decimal point and no thousands separator"
            )
    text = pl.col(name)
    return frame.select(
        pl.when(has_decimal_comma)
        .then(text.str.replace_all(".", "", literal=True).str.replace(",", "."))
        .when(matches_point)
        .then(text.str.replace_all(",", ""))
    ).to_series()


def _find_decimal_separators(frame: pl.DataFrame) -> set[str]:
    """Return the decimal separators that at least one value uses unambiguously."""
    matches_point = pl.all().str.contains(_DECIMAL_POINT_PATTERN)
    matches_comma = pl.all().str.contains(_DECIMAL_COMMA_PATTERN)
    conditions = {".": matches_point & ~matches_comma, ",": matches_comma & ~matches_point}
    return {
        separator
        for separator, condition in conditions.items()
        if frame.select(pl.any_horizontal(condition).any()).item()
    }
