"""The input and the output of `TrafficState.apply`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from sectorcast.domain.flight_messages import FlightMessage
from sectorcast.domain.flights import create_empty_flight_table
from sectorcast.utils.arrays import Bools, Floats, Ints

# A live state can move back this far from its last change, for concurrent requests that reach it out of order.
MAX_REWIND_S = 60
# An item whose `known_at` is further than this after its receipt is not stored.
MAX_CLOCK_SKEW_S = 300


class Receipts(NamedTuple):
    """When updates were received, for callers that cannot pass them in that order.

    Of two updates with equal `known_at`, the one with the higher sequence number wins. Flight updates and messages
    share one numbering.
    """

    # One element per row of `Updates.flights`.
    flight_sequence: Ints
    # One element per message.
    message_sequence: Ints
    # When each message became known, in seconds since 1970. It also dates a message that has no time of its own.
    message_known_s: Floats
    # Equal for a row and its repeats. One element per row, or none if the rows have no track points.
    flight_digest: Ints = np.empty(0, np.uint64)


@dataclass(frozen=True, eq=False)
class Updates:
    """A batch of flight updates and messages.

    `flights` is a flight table in which an id may repeat. A null field is not stated, and a null `known_at` means known
    from the start. Without `receipts`, the batch was received after all earlier ones: rows first, then messages.
    """

    flights: pl.DataFrame = field(default_factory=create_empty_flight_table)
    messages: Sequence[FlightMessage] = ()
    receipts: Receipts | None = None

    def get_receipts(self) -> Receipts:
        assert self.receipts is not None
        return self.receipts

    def filter_rows(self, is_selected: Bools) -> Updates:
        """Select rows of `flights`, which must have receipts with digests, and keep all messages."""
        if is_selected.all():
            return self
        receipts = self.get_receipts()
        receipts = receipts._replace(
            flight_sequence=receipts.flight_sequence[is_selected], flight_digest=receipts.flight_digest[is_selected]
        )
        return replace(self, flights=self.flights[np.flatnonzero(is_selected)], receipts=receipts)


class ChangeSet(NamedTuple):
    """What a consumer must replace to stay equal to `TrafficState.flights`."""

    # One row for each flight that was merged again. A row may equal its previous version.
    flights: pl.DataFrame
    # The flights that no longer exist.
    removed_ids: pl.Series
