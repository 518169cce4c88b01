"""The traffic source backed by a caller's files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from sectorcast.domain.navdata import Navdata
from sectorcast.domain.radar import RadarFrame
from sectorcast.readers.messages import Messages
from sectorcast.services.inputs.sources import InMemoryTrafficSource
from sectorcast.state.reference_data import FittedCatalogue, ReferenceData
from sectorcast.state.update_log import UpdateLog


class FileTrafficSource(InMemoryTrafficSource):
    """The contents of flight, message and radar files. The flights before `as_of_s` supply the route catalogue.

    `cities` maps airport codes to city names; the airports of one city share their routes.
    """

    name = "files"

    def __init__(
        self,
        as_of_s: float,
        updates: pl.DataFrame,
        messages: Messages,
        radar: Sequence[RadarFrame],
        reference: ReferenceData,
        navdata: Navdata,
        cities: Mapping[str, str] | None = None,
    ) -> None:
        update_log = UpdateLog(updates, messages.regulations)
        reference = replace(reference, catalogue_source=FittedCatalogue(update_log, as_of_s, cities))
        super().__init__(as_of_s, update_log, reference, messages.weather, radar, messages.flights)
        self._navdata = navdata

    def get_navdata(self) -> Navdata:
        return self._navdata
