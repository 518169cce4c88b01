"""A bundle is a set of models: a directory of ONNX files and a manifest. Nothing in it is unpickled."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from numpy.typing import NDArray

from sectorcast.inference.feature_selection import FeatureSelection, get_feature_selection
from sectorcast.inference.onnx_session import Device, Session
from sectorcast.inference.onnx_validation import validate_onnx_model
from sectorcast.utils.cancellation import raise_if_cancelled
from sectorcast.utils.errors import InputError, NotFoundError, SectorcastError

FORMAT = 1
MANIFEST_FILE = "manifest.json"
PRETRAINED = Path(__file__).parents[1] / "pretrained"
DEFAULT_MODEL = "default"

log = logging.getLogger(__name__)


class NetworkRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The manifest's entry for the file `<network>.onnx`."""

    trained_on: str
    # The command that rebuilds the file.
    command: str
    features: tuple[str, ...]
    validation: dict[str, float] = {}
    details: dict[str, Any] = {}
    sha256: str = ""


class Manifest(msgspec.Struct, frozen=True):
    format: int
    networks: dict[str, NetworkRecord]


@dataclass(frozen=True)
class Network:
    record: NetworkRecord
    session: Session
    # None if the caller's columns are exactly `record.features`.
    selection: FeatureSelection | None = field(default=None, kw_only=True)

    def bind_features(self, feature_names: tuple[str, ...]) -> Network:
        """Return this network, adapted to inputs whose columns are `feature_names`."""
        if feature_names == self.record.features:
            return self
        return replace(self, selection=get_feature_selection(feature_names, self.record.features))

    def run(self, **inputs: NDArray[Any]) -> list[NDArray[Any]]:
        raise_if_cancelled()
        return self.session.run(self.selection.select_columns(inputs) if self.selection else inputs)


@dataclass(frozen=True)
class Bundle:
    name: str
    networks: Mapping[str, Network]
    # The networks that the bundle's own manifest lacks, and that were taken from the bundled default model.
    fallback_names: frozenset[str] = frozenset()

    @cached_property
    def version(self) -> str:
        """A digest of the bundle's own manifest, including its details, which affect forecasts as the weights do."""
        records = {name: network.record for name, network in self.networks.items() if name not in self.fallback_names}
        return hashlib.sha256(msgspec.json.encode(records, order="deterministic")).hexdigest()[:12]

    def get_network(self, name: str, features: tuple[str, ...]) -> Network:
        """Return the network for inputs with the columns `features`, of which it uses those that its manifest names."""
        if name not in self.networks:
            raise InputError(f"{self.name!r} has no network {name!r} (available: {sorted(self.networks)})", "model")
        network = self.networks[name]
        required = network.record.features
        if required != features and (unknown := sorted(set(required) - set(features))):
            raise InputError(
                f"{self.name!r}, network {name!r}: the manifest names features that this release does not build "
                f"({unknown!s:.300}); upgrade Sectorcast or retrain the model",
                "model",
            )
        return network.bind_features(features)

    def select_providers(self) -> None:
        """Move each network that has run at least once to the faster of the CPU and CUDA, if the device is `auto`."""
        for name, network in self.networks.items():
            if timings := network.session.select_provider():
                message = "Network %s of model %s runs on %s (CPU %.4f s, CUDA %.4f s)"
                log.info(message, name, self.name, network.session.provider, timings.cpu_s, timings.cuda_s)


def find_bundle(name_or_directory: str) -> Path:
    """Return the directory of a bundled model given by name, or of the user's model given by path."""
    for directory in (PRETRAINED / name_or_directory, Path(name_or_directory)):
        if (directory / MANIFEST_FILE).is_file():
            return directory
    names = ", ".join(directory.name for directory in list_bundle_directories(PRETRAINED))
    raise NotFoundError(
        f"{name_or_directory!r} is neither a bundled model ({names}) nor a directory with a {MANIFEST_FILE}", "model"
    )


def list_bundle_directories(parent: Path) -> list[Path]:
    return sorted(manifest.parent for manifest in parent.glob(f"*/{MANIFEST_FILE}"))


def list_bundle_files(directory: Path) -> list[Path]:
    """Return the files needed for inference: the manifest and the ONNX files."""
    return [*directory.glob(MANIFEST_FILE), *directory.glob("*.onnx")]


def read_manifest(directory: Path) -> Manifest:
    try:
        return _parse_manifest(directory.name, (directory / MANIFEST_FILE).read_bytes())
    except OSError as error:
        raise InputError(f"the manifest of {directory.name!r} cannot be read: {error}", "model") from None


def load_bundle(directory: Path, device: Device = "auto", threads: int = 1) -> Bundle:
    files = {file.name: file.read_bytes() for file in list_bundle_files(directory)}
    return load_bundle_from_files(directory.name, files, device, threads, validate=directory.parent != PRETRAINED)


def load_bundle_from_files(
    name: str, files: Mapping[str, bytes], device: Device, threads: int, validate: bool = True
) -> Bundle:
    """Load a bundle from file contents by file name. `validate=False` is only for trusted files.

    A network that this release has but the manifest lacks is taken from the bundled default model, so that a bundle
    trained with an earlier release keeps serving.
    """
    records = _parse_manifest(name, files.get(MANIFEST_FILE, b"")).networks
    if not records:
        raise InputError(f"the manifest of {name!r} lists no networks", "model")
    networks = {}
    for network_name, record in records.items():
        description = f"{network_name[:80]}.onnx of {name!r}"
        content = files.get(f"{network_name}.onnx")
        if content is None or hashlib.sha256(content).hexdigest() != record.sha256:
            raise InputError(f"{description} is missing or does not match its checksum", "model")
        if validate:
            validate_onnx_model(content, description)
        networks[network_name] = Network(record, _open_session(content, description, device, threads))

    default_directory = PRETRAINED / DEFAULT_MODEL
    fallbacks = {
        network_name: Network(
            record, Session((default_directory / f"{network_name}.onnx").read_bytes(), device, threads)
        )
        for network_name, record in read_manifest(default_directory).networks.items()
        if network_name not in networks
    }
    return Bundle(name, networks | fallbacks, frozenset(fallbacks))


def _open_session(content: bytes, description: str, device: Device, threads: int) -> Session:
    try:
        return Session(content, device, threads)
    except SectorcastError:
        raise
    # ONNX Runtime's exceptions have no common base class.
    except Exception as error:
        raise InputError(f"{description} does not load: {error!s:.300}", "model") from None


def _parse_manifest(name: str, content: bytes) -> Manifest:
    try:
        manifest = msgspec.json.decode(content, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"the manifest of {name!r} cannot be read: {error}", "model") from None
    if manifest.format > FORMAT:
        raise InputError(f"{name!r} has format {manifest.format}; this release reads up to {FORMAT}", "model")
    return manifest
