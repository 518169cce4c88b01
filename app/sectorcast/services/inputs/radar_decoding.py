"""Converting an inline radar item to a radar frame."""

import numpy as np

from sectorcast.domain.radar import RadarFrame, SectorCells, encode_dbz, encode_tops
from sectorcast.schemas.radar import RadarItem
from sectorcast.utils.arrays import Floats
from sectorcast.utils.errors import InputError, TooLargeError

MAX_INLINE_VALUES = 1_000_000


def to_radar_frame(item: RadarItem) -> RadarFrame:
    """Raises `InputError` if the item's fields are inconsistent."""
    time_s = item.time.timestamp()
    issued_s = item.issued_at.timestamp() if item.issued_at else None
    if item.sectors and item.bbox is None and item.dbz is None:
        if isinstance(item.echo_top_fl, list):
            raise InputError("with `sectors`, give one level by sector id, not a grid", "echo_top_fl")
        return _build_sector_frame(time_s, item.sectors, item.echo_top_fl, issued_s)
    if item.sectors is not None or item.bbox is None or item.dbz is None:
        raise InputError("give either `bbox` with `dbz`, or `sectors` with at least one sector")
    dbz = _to_grid(item.dbz, "dbz")
    tops = _to_grid(item.echo_top_fl, "echo_top_fl") if isinstance(item.echo_top_fl, list) else None
    if item.echo_top_fl is not None and (tops is None or tops.shape != dbz.shape):
        received = "an object" if tops is None else tops.shape
        raise InputError(f"must be a grid of the same shape as `dbz` {dbz.shape}, got {received}", "echo_top_fl")
    return RadarFrame.from_bbox(time_s, item.bbox, dbz, tops, issued_s)


def _to_grid(rows: list[list[float | None]], field: str) -> Floats:
    row_lengths = set(map(len, rows))
    if len(row_lengths) != 1 or row_lengths == {0}:
        message = "needs at least one row, and the same number of values in each"
        raise InputError(f"{message}; got row lengths {sorted(row_lengths)[:10]}", field)
    _check_value_count(len(rows) * len(rows[0]), field)
    return np.array(rows, np.float32)


def _build_sector_frame(
    time_s: float,
    dbz_by_sector: dict[str, float | list[float | None] | None],
    top_fl_by_sector: dict[str, float | None] | None,
    issued_s: float | None,
) -> RadarFrame:
    samples = [(value or [None]) if isinstance(value, list) else [value] for value in dbz_by_sector.values()]
    cells = SectorCells(tuple(dbz_by_sector), tuple(map(len, samples)))
    _check_value_count(sum(cells.counts), "sectors")
    reflectivity = encode_dbz(np.array([[dbz for sector in samples for dbz in sector]], np.float32))
    if top_fl_by_sector is None:
        return RadarFrame(time_s, cells, reflectivity, None, issued_s)
    if unknown_ids := top_fl_by_sector.keys() - dbz_by_sector.keys():
        raise InputError(f"{min(unknown_ids)!r} is not in `sectors`", "echo_top_fl")
    tops = encode_tops(np.array([top_fl_by_sector.get(sector_id) for sector_id in dbz_by_sector], np.float32))
    return RadarFrame(time_s, cells, reflectivity, np.repeat(tops, cells.counts)[None], issued_s)


def _check_value_count(value_count: int, field: str) -> None:
    if value_count > MAX_INLINE_VALUES:
        message = f"got {value_count:,} values, more than {MAX_INLINE_VALUES:,}; post a file to /radar instead"
        raise TooLargeError(message, field)
