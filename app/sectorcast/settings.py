"""Settings, from `SECTORCAST_*` environment variables."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from sectorcast.utils.errors import InputError

READ = "read"
WRITE = "write"
ALL_SCOPES = frozenset({READ, WRITE})
MIN_KEY_CHARS = 16


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SECTORCAST_", env_ignore_empty=True)

    data_dir: Path = user_data_path("sectorcast")
    # By default, an SQLite file in `data_dir`.
    database_url: SecretStr | None = None
    # By default, each process keeps its own cache.
    redis_url: SecretStr | None = None
    # The limit on all in-memory caches of a worker together. Radar arrays, about 5 MB a frame, may use a tenth.
    cache_mb: int = Field(default=512, ge=1)
    # Comma-separated `read:KEY` or `write:KEY`. A key without a prefix has write scope, which includes read scope.
    api_keys: SecretStr | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    model_threads: int = Field(default=1, ge=1)
    # Applies to a request body both before and after decompression.
    max_body_mb: int = Field(default=128, ge=1)
    # Per worker. Reads and writes have separate limits, so that polling never blocks a feed.
    max_running_requests: int = Field(default=4, ge=1, le=16)
    max_waiting_requests: int = Field(default=64, ge=0)
    # By default, nothing is ever deleted.
    retention_days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    log_format: Literal["auto", "json", "text"] = "auto"
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("api_keys")
    @classmethod
    def _check_keys(cls, keys: SecretStr | None) -> SecretStr | None:
        _parse_api_keys(keys)
        return keys

    @property
    def scopes_by_key(self) -> dict[str, frozenset[str]]:
        return _parse_api_keys(self.api_keys)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        raise InputError(reason, f"SECTORCAST_{str(first['loc'][0]).upper()}") from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _parse_api_keys(keys: SecretStr | None) -> dict[str, frozenset[str]]:
    scopes_by_key = {}
    for position, entry in enumerate(keys.get_secret_value().split(",") if keys else (), 1):
        match = re.fullmatch(rf"(?:({READ}|{WRITE}):)?([A-Za-z0-9._~+/=-]{{{MIN_KEY_CHARS},}})", entry.strip())
        if not match:
            raise ValueError(
                f"entry {position} is not read:KEY or write:KEY, "
                f"with {MIN_KEY_CHARS} or more letters, digits or ._~+/=-"
            )
        scopes_by_key[match[2]] = frozenset({READ}) if match[1] == READ else ALL_SCOPES
    return scopes_by_key
