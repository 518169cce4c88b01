"""What a use case reports beside its result."""

from dataclasses import dataclass, field

import polars as pl

from sectorcast.domain.flights import create_empty_flight_table
from sectorcast.inference.bundle import Bundle
from sectorcast.schemas.common import ModelUsed
from sectorcast.utils.errors import Rejected


@dataclass
class Diagnostics:
    as_of_s: float
    model: ModelUsed | None = None
    # Item counts by input and source.
    input_counts: dict[str, dict[str, int]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    # The reason, by id, for each unusable flight that has no index in the request and so cannot be in `rejected`.
    skipped_flights: dict[str, str] = field(default_factory=dict)
    # The changes that what-if measures make to flights, as updates, and the distance that they add.
    measure_updates: pl.DataFrame = field(default_factory=create_empty_flight_table)
    measure_extra_nm: float = 0.0

    def record_sector_visits(self, flight_count: int, visit_count: int) -> None:
        if flight_count and not visit_count:
            self.warnings.append(
                f"no flight touches the airspace (of {flight_count:,} given); "
                "check its levels, and that its positions are [longitude, latitude]"
            )

    def record_model(self, bundle: Bundle, *network_names: str) -> None:
        networks = [bundle.networks[name] for name in network_names]
        trained_on = " | ".join(dict.fromkeys(network.record.trained_on for network in networks))
        providers = {name: network.session.provider for name, network in bundle.networks.items()}
        self.model = ModelUsed(bundle.name, bundle.version, trained_on, providers[network_names[0]], providers)
