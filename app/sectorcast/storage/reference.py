"""The stored reference data."""

import io
from dataclasses import dataclass

import msgspec
import polars as pl
import sqlalchemy as sa

from sectorcast.domain.airspace import Airspace, parse_airspace
from sectorcast.domain.charging import Charging
from sectorcast.domain.navdata import EMPTY_NAVDATA, Navdata
from sectorcast.engine.routes.catalogue import Catalogue, decode_catalogue
from sectorcast.schemas.plans import SectorPlan
from sectorcast.state.reference_data import ReferenceData
from sectorcast.storage.documents import DocumentRepository, DocumentSnapshot, get_document_versions
from sectorcast.utils.memory_cache import memoize

# The document name for kinds that have a single document.
SINGLETON_NAME = "current"


@dataclass(frozen=True, eq=False)
class _StoredCatalogue:
    """A `CatalogueSource` that reads the stored catalogue on first use."""

    documents: DocumentSnapshot[Catalogue]

    def get_catalogue(self) -> Catalogue | None:
        return self.documents.get(SINGLETON_NAME)


class ReferenceRepository:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self.airspaces = DocumentRepository(engine, "airspace", _decode_airspace)
        self.airport_capacities = DocumentRepository(engine, "airport capacities", pl.read_parquet)
        self.charging_zones = DocumentRepository(engine, "charging zones", _decode_airspace)
        self.unit_rates = DocumentRepository(engine, "unit rates", pl.read_parquet)
        self.catalogue = DocumentRepository(engine, "route catalogue", decode_catalogue)
        self.plans = DocumentRepository(engine, "sector plan", msgspec.json.Decoder(SectorPlan).decode)
        self.navdata = DocumentRepository(engine, "navdata", Navdata.from_bytes)
        self._get_charging = memoize(max_entries=1)(self._build_charging)

    def get_reference_data(self) -> ReferenceData:
        """Return the current reference data. Airspaces and the catalogue are read when they are first requested."""
        versions = get_document_versions(self._engine)
        zones_version = versions.get((self.charging_zones.kind, SINGLETON_NAME))
        rates_version = versions.get((self.unit_rates.kind, SINGLETON_NAME))
        return ReferenceData(
            airspaces=DocumentSnapshot(self.airspaces, versions),
            airport_capacities=DocumentSnapshot(self.airport_capacities, versions).get(SINGLETON_NAME),
            charging=self._get_charging(zones_version, rates_version) if zones_version and rates_version else None,
            catalogue_source=_StoredCatalogue(DocumentSnapshot(self.catalogue, versions)),
            plans=DocumentSnapshot(self.plans, versions),
        )

    def get_navdata(self) -> Navdata:
        return DocumentSnapshot(self.navdata, get_document_versions(self._engine)).get(SINGLETON_NAME, EMPTY_NAVDATA)

    def _build_charging(self, zones_version: str, rates_version: str) -> Charging:
        zones = self.charging_zones.get_parsed(SINGLETON_NAME, zones_version)
        return Charging(zones, self.unit_rates.get_parsed(SINGLETON_NAME, rates_version))


def to_parquet(table: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    table.write_parquet(content)
    return content.getvalue()


def _decode_airspace(content: bytes) -> Airspace:
    return parse_airspace(msgspec.json.decode(content))
