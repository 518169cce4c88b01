"""The model bundles that a service can use: those shipped with the release, and versions installed in the database."""

import re
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from sectorcast.inference.bundle import (
    DEFAULT_MODEL,
    PRETRAINED,
    Bundle,
    list_bundle_directories,
    load_bundle,
    load_bundle_from_files,
)
from sectorcast.inference.bundle_archive import unpack_bundle
from sectorcast.schemas.models import BUNDLED_VERSION
from sectorcast.settings import Settings
from sectorcast.storage.database import build_upsert
from sectorcast.storage.state_version import begin_versioned_write
from sectorcast.storage.tables import model_activations, model_versions
from sectorcast.utils.errors import InputError, NotFoundError

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
# Takes a candidate and the bundled default model, and raises `InputError` if the candidate must not be activated.
BundleValidator = Callable[[Bundle, Bundle], None]

_versions = model_versions.c
_activations = model_activations.c
_SELECT_LAST_TWO_ACTIVATIONS = (
    sa.select(_activations.id, _activations.version)
    .where(_activations.name == sa.bindparam("name"))
    .order_by(_activations.id.desc())
    .limit(2)
)


class InstalledVersion(NamedTuple):
    version: str
    # None for the bundled version.
    installed_s: float | None
    active: bool


class _Activation(NamedTuple):
    # None for the implicit first activation of a bundled model.
    id: int | None
    version: str


class ModelRegistry:
    def __init__(self, settings: Settings, engine: sa.Engine) -> None:
        self._engine = engine
        self._device = settings.device
        self._thread_count = settings.model_threads
        self.bundled = {
            directory.name: load_bundle(directory, self._device, self._thread_count)
            for directory in list_bundle_directories(PRETRAINED)
        }
        # By model name, the installed version that was used last.
        self._loaded: dict[str, Bundle] = {}
        self._load_lock = threading.Lock()

    def get_bundle(self, name: str | None) -> Bundle:
        """Return the active version. Every call queries the database, so that no worker uses a replaced version."""
        name = name or DEFAULT_MODEL
        version = self._get_last_activations(name)[0].version
        if version == BUNDLED_VERSION:
            self._loaded.pop(name, None)
            return self.bundled[name]
        with self._load_lock:
            bundle = self._loaded.get(name)
            if bundle is None or bundle.version != version:
                bundle = self._load_version(name, version)
                self._loaded[name] = bundle
            return bundle

    def select_providers(self) -> None:
        for bundle in [*self.bundled.values(), *self._loaded.values()]:
            bundle.select_providers()

    def list_versions(self) -> dict[str, list[InstalledVersion]]:
        """Return the versions by model name, oldest first."""
        installed_query = sa.select(_versions.name, _versions.version, _versions.installed_s)
        last_ids = sa.select(sa.func.max(_activations.id)).group_by(_activations.name)
        active_query = sa.select(model_activations).where(_activations.id.in_(last_ids))
        with self._engine.connect() as connection:
            rows = connection.execute(installed_query.order_by(_versions.installed_s)).all()
            active = {row.name: row.version for row in connection.execute(active_query)}
        versions = {
            name: [InstalledVersion(bundle.version, None, active.get(name, BUNDLED_VERSION) == BUNDLED_VERSION)]
            for name, bundle in self.bundled.items()
        }
        for name, version, installed_s in rows:
            versions.setdefault(name, []).append(InstalledVersion(version, installed_s, active.get(name) == version))
        return versions

    def install(self, name: str, archive: bytes, validate: BundleValidator, activate: bool = False) -> Bundle:
        """Validate and store `archive`. The first version of a new name is activated even without `activate`."""
        if not re.fullmatch(NAME_PATTERN, name):
            raise InputError(
                f"expected up to 64 letters, digits, dots, hyphens and underscores, got {name[:100]!r}", "name"
            )
        bundle = load_bundle_from_files(name, unpack_bundle(archive), self._device, self._thread_count)
        validate(bundle, self.bundled[DEFAULT_MODEL])
        row = {"name": name, "version": bundle.version, "installed_s": time.time(), "archive": archive}
        with begin_versioned_write(self._engine) as connection:
            if not self._is_bundled(name, bundle.version):
                connection.execute(build_upsert(connection, model_versions).values(row).on_conflict_do_nothing())
            has_active_version = name in self.bundled or _read_active_version(connection, name) is not None
            if activate or not has_active_version:
                self._push_activation(connection, bundle)
        return bundle

    def activate(self, name: str, version: str, validate: BundleValidator) -> None:
        bundle = self._load_validated(name, version, validate)
        with begin_versioned_write(self._engine) as connection:
            self._push_activation(connection, bundle)

    def roll_back(self, name: str, validate: BundleValidator) -> None:
        """Undo the last activation."""
        last, *earlier = self._get_last_activations(name)
        if not earlier:
            raise InputError(f"model {name!r} has no earlier version to roll back to", "model")
        bundle = self._load_validated(name, earlier[0].version, validate)
        with begin_versioned_write(self._engine) as connection:
            connection.execute(sa.delete(model_activations).where(_activations.id == last.id))
        self._loaded[name] = bundle

    def remove(self, name: str, version: str) -> None:
        """Delete a version. The active version can be deleted only if it is the model's only one."""
        with begin_versioned_write(self._engine) as connection:
            deletion = sa.delete(model_versions).where(_build_version_filter(model_versions, name, version))
            if not connection.execute(deletion).rowcount:
                raise _build_not_installed_error(name, version)
            is_active = _read_active_version(connection, name) == version
            exists_query = sa.select(sa.exists().where(_versions.name == name))
            has_other_versions = name in self.bundled or connection.scalar(exists_query)
            if is_active and has_other_versions:
                raise InputError(f"version {version!r} is active; activate another version first", "version")
            connection.execute(
                sa.delete(model_activations).where(_build_version_filter(model_activations, name, version))
            )
        if not has_other_versions:
            self._loaded.pop(name, None)

    def _get_last_activations(self, name: str) -> list[_Activation]:
        """Return the last activations, newest first. For a bundled model, the list ends with the bundled version."""
        activations = []
        if re.fullmatch(NAME_PATTERN, name):
            with self._engine.connect() as connection:
                rows = connection.execute(_SELECT_LAST_TWO_ACTIVATIONS, {"name": name})
                activations = [_Activation(*row) for row in rows]
        if name in self.bundled:
            return [*activations, _Activation(None, BUNDLED_VERSION)]
        if not activations or activations[0].version == BUNDLED_VERSION:
            raise NotFoundError(f"no model is named {name!r}; available: {', '.join(self.list_versions())}", "model")
        return activations

    def _push_activation(self, connection: sa.Connection, bundle: Bundle) -> None:
        version = BUNDLED_VERSION if self._is_bundled(bundle.name, bundle.version) else bundle.version
        is_installed = sa.exists().where(_build_version_filter(model_versions, bundle.name, version))
        if version != BUNDLED_VERSION and not connection.scalar(sa.select(is_installed)):
            raise _build_not_installed_error(bundle.name, version)
        if version != (_read_active_version(connection, bundle.name) or BUNDLED_VERSION):
            connection.execute(sa.insert(model_activations).values(name=bundle.name, version=version))
        self._loaded[bundle.name] = bundle

    def _load_validated(self, name: str, version: str, validate: BundleValidator) -> Bundle:
        if self._is_bundled(name, version):
            return self.bundled[name]
        bundle = self._load_version(name, version)
        validate(bundle, self.bundled[DEFAULT_MODEL])
        return bundle

    def _load_version(self, name: str, version: str) -> Bundle:
        query = sa.select(_versions.archive).where(_build_version_filter(model_versions, name, version))
        with self._engine.connect() as connection:
            archive = connection.scalar(query)
        if archive is None:
            raise _build_not_installed_error(name, version)
        return load_bundle_from_files(name, unpack_bundle(archive), self._device, self._thread_count)

    def _is_bundled(self, name: str, version: str) -> bool:
        return name in self.bundled and version in (BUNDLED_VERSION, self.bundled[name].version)


def _read_active_version(connection: sa.Connection, name: str) -> str | None:
    """Return None if no version of `name` was ever activated."""
    activation = connection.execute(_SELECT_LAST_TWO_ACTIVATIONS, {"name": name}).first()
    return activation.version if activation else None


def _build_version_filter(table: sa.Table, name: str, version: str) -> sa.ColumnElement[bool]:
    return (table.c.name == name) & (table.c.version == version)


def _build_not_installed_error(name: str, version: str) -> NotFoundError:
    return NotFoundError(f"version {version!r} of model {name!r} is not installed", "version")
