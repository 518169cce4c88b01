"""Reads a user's CSV or Parquet table as a spatial dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl

from sectorcast.readers.common.tables import ROW_NUMBER, Table, read_table
from sectorcast.readers.common.values import is_unparsed, parse_boolean_column, parse_number_columns
from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import InputError, TooLargeError
from sectorcast_train.spatial.columns import (
    LATITUDE_NAMES,
    LONGITUDE_NAMES,
    X_NAMES,
    Y_NAMES,
    is_id_column,
    is_target_copy,
)
from sectorcast_train.spatial.dataset import SpatialDataset, SpatialFeatures, Split, split_by_location

MIN_LOCATIONS = 30
MAX_ROWS = 10_000
MAX_FEATURES = 100
MAX_CLASSES = 10
MAX_SIZE_MB = 50
# LightGBM stores labels in single precision, and squares them.
MAX_ABSOLUTE_VALUE = 1e18
# The table reader uses these names internally, so a user's column of such a name is requested in upper case.
_RESERVED_NAMES = (ROW_NUMBER, "surplus")


@dataclass(frozen=True)
class DatasetOptions:
    """Column names as the user gave them. Without `features`, they are selected automatically."""

    target: str
    features: Sequence[str] = ()
    exclude: Sequence[str] = ()
    lat_lon: tuple[str, str] | None = None
    x_y: tuple[str, str] | None = None
    classify: bool = False
    # If set, the two classes are "at most" and "above" this value of the target.
    threshold: float | None = None


@dataclass(frozen=True)
class LoadedDataset:
    dataset: SpatialDataset
    split: Split
    coordinate_names: tuple[str, str]
    # The reason why each unused column is not a feature.
    excluded_columns: dict[str, str]
    warnings: list[str]


def read_spatial_dataset(content: bytes, options: DatasetOptions, seed: int) -> LoadedDataset:
    """Parse and validate a table, select its features, and split its rows with `seed`."""
    table, header_names = _read_all_columns(content, options)
    target_name = header_names[options.target]
    coordinate_names, is_geographic, all_coordinate_names = _find_coordinates(table, options, header_names)
    requested_features = list(dict.fromkeys(header_names[name] for name in options.features))
    if target_name in (*requested_features, *coordinate_names):
        raise InputError(f"{target_name!r} is the target, so it cannot also be a feature or a coordinate")
    if coordinate_names[0] == coordinate_names[1]:
        raise InputError(f"{coordinate_names[0]!r} cannot be both coordinates")
    frame, warnings = _drop_unusable_rows(table.frame, [target_name, *coordinate_names])
    numeric_columns = _parse_numeric_columns(frame)
    coordinates = _build_matrix(frame, numeric_columns, coordinate_names)
    inputs = SpatialFeatures(np.empty((len(frame), 0)), coordinates, is_geographic)
    _validate_coordinates(inputs, frame, coordinate_names)
    split = split_by_location(inputs, seed)
    raw_target, target, classes = _read_target(frame, numeric_columns, target_name, options)
    if not np.ptp(target[split.training], axis=0).any():
        raise InputError(f"{target_name!r} is constant in all {len(split.training)} training rows")

    excluded_columns = {header_names[name]: "excluded" for name in options.exclude}
    other_columns = [name for name in numeric_columns if name not in (target_name, *coordinate_names)]
    candidates = [name for name in requested_features or other_columns if name not in excluded_columns]
    for name in candidates:
        column = numeric_columns[name]
        if not requested_features and name in all_coordinate_names:
            excluded_columns[name] = "a coordinate"
        elif not requested_features and (reason := _find_exclusion_reason(frame[name], column)):
            excluded_columns[name] = reason
        elif is_target_copy(column.to_numpy()[split.labelled], raw_target[split.labelled]):
            if requested_features:
                warnings.append(f"{name!r} is nearly a copy of the target, which makes every score look good")
            else:
                excluded_columns[name] = "nearly a copy of the target"
    feature_names = [name for name in candidates if name not in excluded_columns]
    if not feature_names:
        feature_names = list(coordinate_names)
        warnings.append("there are no features, so the coordinates stand in for them")
    if len(feature_names) > MAX_FEATURES:
        raise TooLargeError(f"has {len(feature_names)} features; name at most {MAX_FEATURES} with --features")
    inputs = replace(inputs, features=_build_matrix(frame, numeric_columns, feature_names))
    if missing_count := int(np.isnan(inputs.features).sum()):
        warnings.append(f"{missing_count} blank feature cells count as their column's mean")
    dataset = SpatialDataset(inputs, tuple(feature_names), target, classes)
    return LoadedDataset(dataset, split, coordinate_names, excluded_columns, warnings)


def _read_all_columns(content: bytes, options: DatasetOptions) -> tuple[Table, dict[str, str]]:
    """Return the table, and the header name that matches each name in `options` and each coordinate name."""
    if len(content) > MAX_SIZE_MB * 2**20:
        raise TooLargeError(f"has {len(content):,} bytes, more than {MAX_SIZE_MB} MB; use fewer rows or columns")
    required = [options.target, *options.features, *options.exclude, *(options.lat_lon or ()), *(options.x_y or ())]
    search_names = [*required, *LATITUDE_NAMES, *LONGITUDE_NAMES, *X_NAMES, *Y_NAMES]
    table = read_table(content, [name.upper() for name in search_names])
    if len(table.frame) > MAX_ROWS:
        raise TooLargeError(f"has {len(table.frame):,} rows; take a sample of at most {MAX_ROWS:,}")
    header = {name: name.upper() if name in _RESERVED_NAMES else name for name in table.get_other_columns([])}
    header_names = {
        name: header[match] for name in search_names for match in header.keys() - set(table.get_other_columns([name]))
    }
    if missing := [name for name in required if name not in header_names]:
        raise InputError(f"no column named {missing[0]!r}; it has {', '.join(header)[:300]!r}")
    return read_table(content, header.values()), header_names


def _find_coordinates(
    table: Table, options: DatasetOptions, header_names: dict[str, str]
) -> tuple[tuple[str, str], bool, set[str]]:
    """Return the coordinate columns to use, whether they are geographic, and the columns of all coordinate pairs."""
    candidates = [
        (options.lat_lon, True),
        (options.x_y, False),
        *((pair, True) for pair in product(LATITUDE_NAMES, LONGITUDE_NAMES)),
        *((pair, False) for pair in product(X_NAMES, Y_NAMES)),
    ]
    pairs = [
        ((header_names[pair[0]], header_names[pair[1]]), is_geographic)
        for pair, is_geographic in candidates
        if pair and set(pair) <= header_names.keys()
    ]
    if not pairs:
        raise InputError(
            f"no coordinates among {', '.join(table.header)[:300]!r}; name them with --lat and --lon, or --x and --y"
        )
    all_coordinate_names = {name for pair, _ in pairs if header_names[options.target] not in pair for name in pair}
    return *pairs[0], all_coordinate_names


def _drop_unusable_rows(frame: pl.DataFrame, required_names: list[str]) -> tuple[pl.DataFrame, list[str]]:
    """Drop the rows that lack a required value and any final total row, and return a warning for each case."""
    usable = frame.fill_nan(None).drop_nulls(required_names)
    warnings = []
    if dropped_count := len(frame) - len(usable):
        warnings.append(f"{dropped_count} of {len(frame)} rows have no target or no position, and are left out")
    if len(usable) and _has_total_row(usable):
        warnings.append(f"row {usable[ROW_NUMBER][-1]} is a total, and is left out")
        usable = usable.head(-1)
    return usable, warnings


def _has_total_row(frame: pl.DataFrame) -> bool:
    """Whether the last row is a spreadsheet total, whose summed x and y would otherwise be read as a location."""
    return any(
        str(column[-1]).lower().rstrip(":s") in ("total", "grand total") and (column == column[-1]).sum() == 1
        for column in frame.select(pl.col(pl.String))
    )


def _parse_numeric_columns(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Convert every column to floats, with null for unparsable values. Booleans such as yes and no become 1 and 0."""
    names = [name for name, dtype in frame.schema.items() if dtype.is_numeric() or dtype in (pl.String, pl.Boolean)]
    nulls = pl.repeat(None, len(frame), dtype=pl.Float64, eager=True)
    numeric_columns = dict.fromkeys(frame.drop(ROW_NUMBER).columns, nulls)
    for column in parse_number_columns(frame.select(names).cast({pl.Boolean: pl.Int8})):
        original = frame[column.name]
        booleans = parse_boolean_column(original)
        numeric_columns[column.name] = column if is_unparsed(original, booleans).any() else booleans.cast(pl.Float64)
    return numeric_columns


def _build_matrix(frame: pl.DataFrame, numeric_columns: dict[str, pl.Series], names: Sequence[str]) -> Floats:
    for name in names:
        column = numeric_columns[name]
        if (is_invalid := is_unparsed(frame[name], column) | (column.abs() > MAX_ABSOLUTE_VALUE)).any():
            row_number, value = frame.filter(is_invalid).select(ROW_NUMBER, name).row(0)
            raise InputError(
                f"row {row_number}, {name}: {str(value)[:40]!r} is not a number, or exceeds {MAX_ABSOLUTE_VALUE:g}"
            )
    return np.column_stack([numeric_columns[name].to_numpy() for name in names])


def _validate_coordinates(inputs: SpatialFeatures, frame: pl.DataFrame, names: tuple[str, str]) -> None:
    out_of_range_rows = np.flatnonzero((np.abs(inputs.coordinates) > (90, 360)).any(axis=1))
    if inputs.is_geographic and len(out_of_range_rows):
        row_number, lat, lon = frame.select(ROW_NUMBER, *names).row(int(out_of_range_rows[0]))
        raise InputError(
            f"row {row_number}: {lat}, {lon} is not a latitude and longitude; use --x and --y for planar coordinates"
        )
    if (location_count := len(np.unique(inputs.coordinates, axis=0))) < MIN_LOCATIONS:
        raise InputError(f"has {location_count} distinct locations with a target; at least {MIN_LOCATIONS} are needed")


def _read_target(
    frame: pl.DataFrame, numeric_columns: dict[str, pl.Series], name: str, options: DatasetOptions
) -> tuple[Floats, Floats, tuple[str, ...]]:
    """Return the target before `options.threshold` is applied, the target to train on, and the class names."""
    original, column = frame[name], numeric_columns[name]
    if (threshold := options.threshold) is not None:
        values = _build_matrix(frame, numeric_columns, [name])
        is_above = values > threshold
        return values, np.hstack([~is_above, is_above]).astype(float), (f"<= {threshold:g}", f"> {threshold:g}")
    if not (options.classify or _is_text_column(original, column) or column.n_unique() == 2):
        values = _build_matrix(frame, numeric_columns, [name])
        return values, values, ()
    if not (original.dtype.is_numeric() or original.dtype in (pl.String, pl.Boolean)):
        raise InputError(f"{name!r} must contain numbers or text; its type is {original.dtype}")
    keys = original.cast(pl.String) if column.has_nulls() else column
    _, first_rows, class_index = np.unique(keys.to_numpy(), return_index=True, return_inverse=True)
    if len(first_rows) > MAX_CLASSES:
        raise InputError(
            f"{name!r} has {len(first_rows)} classes, such as {keys[0]!r}, and at most {MAX_CLASSES} are allowed; "
            "if these are amounts, write them as plain numbers"
        )
    one_hot = np.eye(len(first_rows))[class_index]
    return one_hot, one_hot, tuple(original.cast(pl.String).gather(first_rows))


def _find_exclusion_reason(original: pl.Series, numbers: pl.Series) -> str | None:
    if _is_text_column(original, numbers):
        return "not numbers"
    if numbers.drop_nulls().n_unique() < 2:
        return "constant"
    return "an id" if is_id_column(original.name, numbers.to_numpy()) else None


def _is_text_column(original: pl.Series, numbers: pl.Series) -> bool:
    """Whether most values are not numbers. A few unparsable values in a numeric column are reported as errors."""
    return is_unparsed(original, numbers).sum() > numbers.count()
