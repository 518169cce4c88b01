"""Chronological splits of archives into training and held-out periods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sectorcast.state.update_log import get_reference_times_s
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import BIN_DURATION_S, DAY_S, HOUR_S, MINUTE_S, floor_to_bin_s, to_datetime
from sectorcast_train.data.archive import BLOCK_DAYS, Archive, Block

# The last issue time of a period is this long before its end, so that its labels do not fall into the next period.
GAP_S = 8 * HOUR_S
# Share of the samples drawn from simulated archives when real traffic is also provided.
SIMULATED_SHARE = 0.3
MIN_PART_DAYS = 3


@dataclass(frozen=True)
class Period:
    archive: Archive
    start_s: float
    end_s: float
    # Share of all training samples that are drawn from this period.
    share: float

    def select_fraction(self, start_fraction: float, end_fraction: float) -> Period:
        """Return the sub-period between two fractions, from 0 to 1, of this period's duration."""
        duration_s = self.end_s - self.start_s
        return Period(
            self.archive,
            self.start_s + start_fraction * duration_s,
            self.start_s + end_fraction * duration_s,
            self.share,
        )

    @property
    def held_out(self) -> Period:
        """The remainder of the archive after this period."""
        return Period(self.archive, self.end_s, self.archive.span_s[1], self.share)

    def sample_issue_times_s(self, total_count: float, rng: np.random.Generator) -> list[float]:
        """Draw this period's `share` of `total_count` issue times, sorted and rounded down to the minute."""
        times_s = rng.uniform(self.start_s, self._last_issue_s, max(round(total_count * self.share), 1))
        return sorted((times_s // MINUTE_S * MINUTE_S).tolist())

    def split_into_blocks(
        self, times_s: Sequence[float], history_days: float = 0, block_days: float = BLOCK_DAYS
    ) -> list[Block]:
        """Group `times_s` into blocks that end in the middle of the gap before the next period."""
        until_s = (self._last_issue_s + self.end_s) / 2
        blocks = self.archive.split_into_blocks(times_s, history_days, block_days)
        return [block._replace(until_s=until_s) for block in blocks]

    @property
    def _last_issue_s(self) -> float:
        return max(self.end_s - GAP_S, (self.start_s + self.end_s) / 2)


def split_at_missing_days(archives: Sequence[Archive]) -> list[Archive]:
    """Split each archive where a whole day has no flights, as that day would otherwise teach an empty sky.

    Parts of under `MIN_PART_DAYS` days are dropped, unless all parts of their archive are that short.
    """
    parts = []
    for archive in archives:
        days = np.array(archive.partitions.days)
        runs = [run for run in np.split(days, np.flatnonzero(np.diff(days) > 1) + 1) if len(run) >= MIN_PART_DAYS]
        if not runs or len(runs[0]) == len(days):
            parts.append(archive)
            continue
        for run in runs:
            first_day, last_day = (
                get_reference_times_s(archive.partitions.read_day(day)) for day in run[[0, -1]].tolist()
            )
            span_s = (
                floor_to_bin_s(float(np.nanquantile(first_day, 0.02))),
                floor_to_bin_s(float(np.nanquantile(last_day, 0.98))),
            )
            parts.append(replace(archive, base_source=replace(archive.base_source, span_s=span_s)))
    return parts


def get_training_periods(archives: Sequence[Archive]) -> list[Period]:
    """Return one period per archive. Its last week, or its last quarter if that is shorter, is held out."""
    periods = []
    for archive in archives:
        start_s, end_s = archive.span_s
        same_kind_count = sum(other.simulated == archive.simulated for other in archives)
        if same_kind_count == len(archives):
            kind_share = 1.0
        else:
            kind_share = SIMULATED_SHARE if archive.simulated else 1 - SIMULATED_SHARE
        held_out_s = min(7 * DAY_S, (end_s - start_s) / 4)
        periods.append(Period(archive, start_s, end_s - held_out_s, kind_share / same_kind_count))
    return periods


def generate_issue_times_s(start_s: float, end_s: float, count: int) -> list[float]:
    """Return up to `count` evenly spaced issue times on bin boundaries."""
    if end_s <= start_s:
        raise InputError(
            "the period to score is shorter than the horizon, or lies outside the traffic: the first issue time "
            f"({to_datetime(start_s):%Y-%m-%dT%H:%MZ}) must be before the last ({to_datetime(end_s):%Y-%m-%dT%H:%MZ})"
        )
    times_s = np.linspace(floor_to_bin_s(start_s) + BIN_DURATION_S, end_s, count)
    return np.unique(times_s // BIN_DURATION_S * BIN_DURATION_S).tolist()
