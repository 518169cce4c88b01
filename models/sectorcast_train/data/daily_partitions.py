"""Flight updates in Parquet files partitioned by day, so that memory use does not grow with the archive's length."""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import polars as pl

from sectorcast.domain.flights import FLIGHT_SCHEMA, create_empty_flight_table
from sectorcast.state.update_index import get_track_span_s
from sectorcast.state.update_log import get_reference_times_s
from sectorcast.utils.arrays import coalesce_nan, to_float_array
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import BIN_DURATION_S, BINS_PER_DAY, DAY_S, HOUR_S

# A group of days with a smaller share of the flights holds only misdated records.
MIN_SPLIT_SHARE = 0.01


class DailyPartitions:
    """A flight's updates are partitioned by its earliest reference time within each appended table."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory = directory
        self._batch_count = 0
        # Keyed by days since 1970. Flights without any time are under None.
        self._files: dict[int | None, list[Path]] = defaultdict(list)
        # Flight counts per time bin, by reference time and by observed take-off or first track point.
        self._planned_counts: Counter[int] = Counter()
        self._observed_counts: Counter[int] = Counter()
        self.has_takeoffs = False
        self.has_delays = False
        self.has_slots = False

    def append_updates(self, updates: pl.DataFrame) -> None:
        observed_s = coalesce_nan(to_float_array(updates["atot"]), get_track_span_s(updates)[0])
        bins = updates.select(
            "id",
            planned=pl.Series(get_reference_times_s(updates), nan_to_null=True) // BIN_DURATION_S,
            observed=pl.Series(observed_s, nan_to_null=True) // BIN_DURATION_S,
        ).select(
            pl.col("planned", "observed").min().over("id").cast(pl.Int64), is_first=pl.col("id").is_first_distinct()
        )
        for name, counts in (("planned", self._planned_counts), ("observed", self._observed_counts)):
            counts.update(dict(bins.filter("is_first")[name].drop_nulls().value_counts().iter_rows()))
        self.has_takeoffs |= updates["atot"].is_not_null().any()
        self.has_slots |= updates["ctot"].is_not_null().any()
        self.has_delays |= self.has_slots or updates["atfm_delay_min"].is_not_null().any()

        reference_s = bins["planned"] * BIN_DURATION_S
        rows_by_day = pl.DataFrame({"day": reference_s // DAY_S}).with_row_index().group_by("day").agg("index")
        for day, rows in rows_by_day.iter_rows():
            file = self._directory / f"{self._batch_count:06}-{day}.parquet"
            updates[rows].with_columns(reference_s=reference_s[rows]).write_parquet(file, compression="lz4")
            self._files[day].append(file)
        self._batch_count += 1

    def read_updates(self, start_s: float, end_s: float) -> pl.DataFrame:
        """Read the updates of the flights whose earliest reference time lies from `start_s` to `end_s`."""
        days = range(int(start_s // DAY_S), int(end_s // DAY_S) + 1)
        files = [file for day in days for file in self._files.get(day, ())]
        dated = _read_files(files, pl.col("reference_s").is_between(start_s, end_s))
        undated = _read_files(self._files.get(None, []), pl.col("id").is_in(dated["id"].implode()))
        return pl.concat([dated, undated], rechunk=True)

    def read_day(self, day: int) -> pl.DataFrame:
        return self.read_updates(day * DAY_S, (day + 1) * DAY_S - 1)

    def read_selected_flights(
        self, columns: list[str], select_flights: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> pl.DataFrame:
        """Read all updates of the flights that `select_flights` returns, given `id` and `columns` of each file."""
        files = sorted(file for day_files in self._files.values() for file in day_files)
        ids = pl.concat(
            select_flights(pl.read_parquet(file, columns=["id", *columns], glob=False))["id"] for file in files
        ).implode()
        return pl.concat(_read_files([file], pl.col("id").is_in(ids)) for file in files).rechunk()

    def split_at_gaps(self, min_gap_days: int) -> list[DailyPartitions]:
        """Return read-only views of the groups of days that lie at least `min_gap_days` apart, in time order."""
        days = np.array(self.days)
        groups = np.split(days, np.flatnonzero(np.diff(days) >= min_gap_days) + 1)
        views = [self._select_days(range(group[0], group[-1] + 2)) for group in groups]
        return [view for view in views if view.flight_count >= MIN_SPLIT_SHARE * self.flight_count]

    def _select_days(self, days: range) -> DailyPartitions:
        def select_bins(counts: Counter[int]) -> Counter[int]:
            return Counter({index: count for index, count in counts.items() if index // BINS_PER_DAY in days})

        view = copy.copy(self)
        view._files = {day: files for day, files in self._files.items() if day is None or day in days}
        view._planned_counts = select_bins(self._planned_counts)
        view._observed_counts = select_bins(self._observed_counts)
        return view

    @property
    def days(self) -> list[int]:
        """The days that have a partition, counted from 1970."""
        return sorted(day for day in self._files if day is not None)

    @property
    def flight_count(self) -> int:
        return self._planned_counts.total()

    @property
    def span_s(self) -> tuple[float, float]:
        """The first and last departure times, ignoring up to 20 outliers at either end."""
        bins, counts = self._get_departure_histogram()
        margin = min(0.002, 20 / counts.sum())
        first_bin, last_bin = np.quantile(bins, [margin, 1 - margin], weights=counts, method="inverted_cdf")
        return float(first_bin * BIN_DURATION_S), float(last_bin * BIN_DURATION_S)

    @property
    def min_traffic_hour(self) -> int:
        """The UTC hour of day with the fewest departures."""
        bins, counts = self._get_departure_histogram()
        return int(np.bincount(bins * BIN_DURATION_S % DAY_S // HOUR_S, counts, 24).argmin())

    def _get_departure_histogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Return bin indices and flight counts: observed if over a quarter of flights are observed, else planned."""
        if not self._planned_counts:
            raise InputError("no flight has a time")
        use_observed = self._observed_counts.total() > self._planned_counts.total() / 4
        counts = self._observed_counts if use_observed else self._planned_counts
        return np.array(list(counts)), np.array(list(counts.values()))


def write_partitions(directory: Path, tables: Iterable[pl.DataFrame]) -> DailyPartitions:
    partitions = DailyPartitions(directory)
    for updates in tables:
        partitions.append_updates(updates)
        # Release this table before the next one is read.
        del updates
    return partitions


def _read_files(files: list[Path], predicate: pl.Expr) -> pl.DataFrame:
    """Read rows in insertion order, which breaks ties between updates with equal `known_at`."""
    if not files:
        return create_empty_flight_table()
    rows = pl.scan_parquet(sorted(files), glob=False).filter(predicate).drop("reference_s")
    return rows.match_to_schema(FLIGHT_SCHEMA, missing_columns="insert").collect()
