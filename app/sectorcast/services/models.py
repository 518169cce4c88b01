"""Describing the bundled and installed models."""

from contextlib import suppress
from typing import Any

from sectorcast.forecast.route_choice.features import ROUTE_FEATURES
from sectorcast.forecast.route_choice.predict import NETWORK as ROUTE_NETWORK
from sectorcast.inference.bundle import Bundle
from sectorcast.schemas.models import ModelSummary, ModelVersion, NetworkSummary
from sectorcast.storage.model_registry import InstalledVersion, ModelRegistry
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import to_datetime


def summarize_models(registry: ModelRegistry) -> list[ModelSummary]:
    return [_build_summary(registry, name, versions) for name, versions in registry.list_versions().items()]


def summarize_model(registry: ModelRegistry, name: str) -> ModelSummary:
    return _build_summary(registry, name, registry.list_versions().get(name, []))


def get_route_coefficients(bundle: Bundle) -> dict[str, Any]:
    record = bundle.get_network(ROUTE_NETWORK, ROUTE_FEATURES).record
    return {"trained_on": record.trained_on, **record.details}


def _build_summary(registry: ModelRegistry, name: str, versions: list[InstalledVersion]) -> ModelSummary:
    networks = {}
    # A version that no longer loads must still be listed, so that it can be replaced.
    with suppress(InputError):
        for network_name, network in registry.get_bundle(name).networks.items():
            record = network.record
            provider = network.session.provider
            networks[network_name] = NetworkSummary(record.trained_on, record.command, provider, record.validation)
    listed = [
        ModelVersion(version, to_datetime(installed_s) if installed_s else None, is_active)
        for version, installed_s, is_active in versions
    ]
    active_version = next((entry.version for entry in listed if entry.active), "")
    return ModelSummary(name, active_version, networks, listed)
