"""Listing, installing and activating models."""

from datetime import datetime
from typing import Annotated

import msgspec

# An alias of the version that the running release includes.
BUNDLED_VERSION = "bundled"


class NetworkSummary(msgspec.Struct):
    trained_on: str
    command: str
    provider: str
    validation: dict[str, float]


class ModelVersion(msgspec.Struct):
    version: str
    # None for the bundled version.
    installed_at: datetime | None
    active: bool


class ModelSummary(msgspec.Struct):
    """`version` and `networks` describe the active version."""

    name: str
    version: str
    networks: dict[str, NetworkSummary]
    versions: list[ModelVersion]


class ModelList(msgspec.Struct):
    models: list[ModelSummary]


class ModelInstalled(msgspec.Struct):
    installed: str
    model: ModelSummary


class Activation(msgspec.Struct, forbid_unknown_fields=True):
    version: Annotated[str, msgspec.Meta(pattern=rf"^([0-9a-f]{{12}}|{BUNDLED_VERSION})$")]
