"""Prometheus metrics. No label contains user input."""

import os
from collections.abc import Iterator

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from sectorcast.storage.database import TRANSIENT_DATABASE_ERRORS
from sectorcast.storage.model_registry import ModelRegistry

_BUCKETS_S = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

REQUESTS = Counter("sectorcast_requests", "Requests handled", ["method", "route", "status"])
REQUEST_SECONDS = Histogram("sectorcast_request_seconds", "Request duration", ["method", "route"], buckets=_BUCKETS_S)
POLLS = Counter("sectorcast_polls", "Polls that were computed, shared or not modified", ["outcome"])
WAIT_SECONDS = Histogram("sectorcast_wait_seconds", "Time spent in the request queue", ["lane"], buckets=_BUCKETS_S)


class _DatabaseCollector(Collector):
    """Metrics that are read from the database, and so are the same for every worker."""

    def __init__(self, models: ModelRegistry) -> None:
        self._models = models

    def collect(self) -> Iterator[GaugeMetricFamily]:
        active = GaugeMetricFamily("sectorcast_model_active", "The active model versions", labels=["name", "version"])
        try:
            versions = self._models.list_versions()
        except TRANSIENT_DATABASE_ERRORS:
            versions = {}
        for name, model_versions in versions.items():
            for version, _, is_active in model_versions:
                if is_active:
                    active.add_metric([name, version], 1)
        yield active
        yield GaugeMetricFamily("sectorcast_database_up", "Whether the database responds", float(bool(versions)))


def render_metrics(models: ModelRegistry) -> bytes:
    registry = CollectorRegistry()
    registry.register(_DatabaseCollector(models))
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY) + generate_latest(registry)
    MultiProcessCollector(registry)
    return generate_latest(registry)
