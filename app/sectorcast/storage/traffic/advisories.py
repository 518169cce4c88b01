"""FAA advisories as received. A revision inherits periods from earlier advisories, which may be received after it."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl
import sqlalchemy as sa

from sectorcast.domain.regulations import Regulation
from sectorcast.readers.faa.advisories import Advisory
from sectorcast.readers.faa.revisions import complete_revisions
from sectorcast.storage.traffic.partitions import (
    PartitionWriter,
    check_day_count,
    concatenate_distinct,
    get_partition_versions,
    read_new_rows,
)
from sectorcast.utils.units import DAY_S

ADVISORIES = "advisories"
# `content` is an `Advisory` in JSON.
_SCHEMA = pl.Schema({"content": pl.Binary()})
# No program is revised for longer than this.
_MAX_REVISION_DAYS = 2


def append_advisories(
    engine: sa.Engine, writer: PartitionWriter, advisories: Sequence[Advisory], earlier: Sequence[Regulation]
) -> list[Regulation]:
    """Store the advisories that have a signature time, and return every regulation version that they create or change.

    `earlier` holds the current regulations, which a revision falls back on when their advisories are not stored.
    """
    contents = []
    known_s = []
    first_known_s_by_id: dict[str, float] = {}
    for advisory in advisories:
        regulation = advisory.regulation
        if regulation and regulation.known_at:
            contents.append(msgspec.json.encode(advisory))
            known_s.append(regulation.known_at.timestamp())
            first_known_s_by_id[regulation.id] = min(known_s[-1], first_known_s_by_id.get(regulation.id, math.inf))
    if not contents:
        return []
    row_day = np.maximum(np.array(known_s) // DAY_S, 0).astype(np.int64)
    days = np.unique(row_day).tolist()
    check_day_count(len(days), "messages")
    versions = get_partition_versions(engine, days[0] - _MAX_REVISION_DAYS, days[-1] + _MAX_REVISION_DAYS)
    stored = [read_new_rows(engine, kind, day, _SCHEMA)[0] for kind, day in versions if kind == ADVISORIES]
    rows = writer.add_log_columns(pl.DataFrame({"content": contents}, _SCHEMA))
    for day in days:
        writer.append(ADVISORIES, day, rows.filter(row_day == day))

    all_contents = concatenate_distinct([*stored, rows]).sort("sequence", maintain_order=True)["content"]
    all_advisories = [msgspec.json.decode(content, type=Advisory) for content in all_contents]
    advised = {(a.regulation.id, a.regulation.known_at) for a in all_advisories if a.regulation}
    completed, _ = complete_revisions(all_advisories, [r for r in earlier if (r.id, r.known_at) not in advised])
    affected = {
        (regulation.id, regulation.known_at): regulation
        for regulation in completed
        if regulation.known_at and regulation.known_at.timestamp() >= first_known_s_by_id.get(regulation.id, math.inf)
    }
    return list(affected.values())
