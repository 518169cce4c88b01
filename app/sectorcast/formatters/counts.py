"""Formatting counts."""

from itertools import batched, pairwise

import polars as pl

from sectorcast.formatters.common import build_reply_fields, build_sector_time_index, to_datetimes
from sectorcast.schemas.counts import CountsReply, SectorCounts
from sectorcast.services.counts import CountsResult, FlightLists


def to_counts_reply(result: CountsResult) -> CountsReply:
    columns = [counts.tolist() for counts in result.counts.values()]
    for flight_lists in result.flight_lists.values():
        columns.append(list(map(list, batched(_split_ids(flight_lists), len(result.starts_s), strict=True))))
    return CountsReply(
        times=to_datetimes(result.starts_s),
        sectors=list(map(SectorCounts, result.sector_ids, *columns, strict=True)),
        **build_reply_fields(result.diagnostics),
    )


def to_counts_table(result: CountsResult) -> pl.DataFrame:
    """One row per sector and time."""
    counts = [pl.Series(name, values.ravel(), pl.Int64) for name, values in result.counts.items()]
    ids = [pl.Series(name, _split_ids(lists), pl.List(pl.String)) for name, lists in result.flight_lists.items()]
    return build_sector_time_index(result.sector_ids, result.starts_s).with_columns(*counts, *ids)


def _split_ids(flight_lists: FlightLists) -> list[list[str]]:
    ids = flight_lists.ids.to_list()
    return [ids[start:stop] for start, stop in pairwise(flight_lists.offsets.tolist())]
