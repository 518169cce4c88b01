"""The long-lived dependencies of a running service."""

import errno
import shutil
import tempfile
import threading
import time
from pathlib import Path

from sectorcast.services.inputs.demo_source import DemoTrafficSource
from sectorcast.services.inputs.sources import ReferenceOnlySource, TrafficSource
from sectorcast.services.inputs.stored_source import StoredTrafficSource
from sectorcast.settings import Settings
from sectorcast.storage.database import open_database
from sectorcast.storage.event_log import EventLog
from sectorcast.storage.forecast_archive import ForecastArchive
from sectorcast.storage.model_registry import ModelRegistry
from sectorcast.storage.reference import ReferenceRepository
from sectorcast.storage.traffic.repository import TrafficRepository
from sectorcast.utils.memory_cache import open_cache
from sectorcast.utils.units import DAY_S, parse_time_s

MIN_FREE_DISK_BYTES = 2**20
EVENT_TOPIC_EXPIRY_S = 7 * DAY_S


class ServiceContainer:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        redis_url = settings.redis_url.get_secret_value() if settings.redis_url else None
        self.cache = open_cache(redis_url, settings.cache_mb * 2**20)
        self.database = open_database(settings)
        self.models = ModelRegistry(settings, self.database)
        self.reference = ReferenceRepository(self.database)
        self.traffic = TrafficRepository(self.database)
        self.archive = ForecastArchive(self.database)
        self.events = EventLog(self.database)
        # Resolved now, because `gettempdir` skips a full directory, and fails if all are full.
        self._written_directories = [Path(tempfile.gettempdir())]
        if self.database.dialect.name == "sqlite":
            self._written_directories.append(Path(self.database.url.database or "").parent)
        self.ready = threading.Event()

    def resolve_as_of_s(self, as_of: str | None) -> float:
        """Parse `as_of`. It defaults to the current time on the database's clock."""
        return self.traffic.get_current_time_s() if as_of is None else parse_time_s(as_of, "as_of")

    def open_source(self, as_of: str | None, is_demo: bool = False, use_stored: bool = True) -> TrafficSource:
        source: TrafficSource
        if is_demo:
            # The local clock, because the demo needs no database.
            source = DemoTrafficSource(float(int(time.time())) if as_of is None else parse_time_s(as_of, "as_of"))
        else:
            source = StoredTrafficSource(self.resolve_as_of_s(as_of), self.traffic, self.reference)
        return source if use_stored else ReferenceOnlySource(source)

    def delete_expired_data(self) -> None:
        self.events.delete_topics_unused_since(time.time() - EVENT_TOPIC_EXPIRY_S)
        if self.settings.retention_days is not None:
            self.traffic.delete_before(time.time() - self.settings.retention_days * DAY_S)

    def ping_database(self) -> None:
        with self.database.connect() as connection:
            connection.exec_driver_sql("SELECT 1")

    def check_disk_space(self) -> None:
        """Raise `OSError` if the directory of uploaded files or that of the SQLite database is full."""
        for directory in self._written_directories:
            if (free_bytes := shutil.disk_usage(directory).free) < MIN_FREE_DISK_BYTES:
                raise OSError(errno.ENOSPC, f"{free_bytes:,} bytes are free", str(directory))
