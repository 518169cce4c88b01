"""Storing and reading the catalogue of flown routes."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from sectorcast.domain.airports import get_airports
from sectorcast.engine.routes.catalogue import Catalogue, build_catalogue, get_empty_catalogue
from sectorcast.schemas.reference import CatalogueSummary
from sectorcast.services.inputs.flight_decoding import DecodedFlights
from sectorcast.services.reference_data import validate_with_stored_navdata
from sectorcast.state.update_log import UpdateLog
from sectorcast.storage.reference import SINGLETON_NAME, ReferenceRepository


def replace_catalogue(
    reference: ReferenceRepository, flights: DecodedFlights, cities: Mapping[str, str]
) -> CatalogueSummary:
    """`cities` maps airport codes to city names. A route that is also in the stored catalogue keeps its id."""
    return _update_catalogue(reference, flights, lambda table, stored: build_catalogue(table, cities, stored))


def extend_catalogue(reference: ReferenceRepository, flights: DecodedFlights) -> CatalogueSummary:
    return _update_catalogue(
        reference, flights, lambda table, stored: (stored or get_empty_catalogue()).add_flights(table)
    )


def list_known_routes(reference: ReferenceRepository, adep: str | None, ades: str | None) -> pl.DataFrame:
    """The routes of all pairs, or of one if `adep` or `ades` is given."""
    catalogue = reference.get_reference_data().get_catalogue() or get_empty_catalogue()
    if not (adep or ades):
        return catalogue.routes
    icao_codes = (get_airports().to_icao(pl.Series([code or ""])) for code in (adep, ades))
    return catalogue.routes.filter(pl.col("pair") == catalogue.get_pair_names(*icao_codes)[0])


def _update_catalogue(
    reference: ReferenceRepository,
    decoded: DecodedFlights,
    fit_catalogue: Callable[[pl.DataFrame, Catalogue | None], Catalogue],
) -> CatalogueSummary:
    flights = validate_with_stored_navdata(reference, decoded)

    def build_document(stored: Catalogue | None) -> tuple[bytes, dict[str, Any]]:
        fitted = fit_catalogue(UpdateLog(flights.table).final_flights, stored)
        summary = {"flights": len(fitted.choices), "city_pairs": len(fitted.pairs), "routes": len(fitted.routes)}
        return fitted.to_bytes(), summary

    document = reference.catalogue.update(SINGLETON_NAME, build_document)
    return CatalogueSummary(document.version, **document.summary, warnings=flights.warnings, rejected=flights.rejected)
