"""The models under test, in a form that can be pickled for a worker."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sectorcast.inference.bundle import (
    MANIFEST_FILE,
    PRETRAINED,
    Bundle,
    find_bundle,
    list_bundle_directories,
    load_bundle_from_files,
    read_manifest,
)
from sectorcast.utils.errors import InputError
from sectorcast.utils.units import to_datetime
from sectorcast_train.data.sources import Source

_TRAINING_DATES = re.compile(r"\((\d{4}-\d\d-\d\d) to (\d{4}-\d\d-\d\d)\)")


@dataclass(frozen=True)
class Model:
    """`files` has the contents of the bundle's files, because the workers of a cluster share no disk."""

    name: str
    files: Mapping[str, bytes]

    @cached_property
    def bundle(self) -> Bundle:
        # Always on the CPU, so that every worker computes the same result.
        return load_bundle_from_files(self.name, self.files, "cpu", 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.name, self.files)


def load_models(
    names_or_directories: Sequence[str], features_by_network: Mapping[str, Any], reserved_names: Collection[str]
) -> list[Model]:
    """Load each model and check that it has the networks and features in `features_by_network`.

    A model is named after its directory. A name that is reserved or already used gets a number as a suffix.
    """
    directories = [find_bundle(name).resolve() for name in names_or_directories]
    models: list[Model] = []
    for index, directory in enumerate(directories):
        if directory in directories[:index]:
            raise InputError(f"{names_or_directories[index]!r} is given twice", "--model")
        name = directory.name
        while name in reserved_names or any(name == model.name for model in models):
            name += f" ({index + 1})"
        paths = directory / MANIFEST_FILE, *directory.glob("*.onnx")
        model = Model(name, {path.name: path.read_bytes() for path in paths})
        for network, features in features_by_network.items():
            model.bundle.get_network(network, features)
        models.append(model)
    return models


def build_overlap_warnings(
    bundle: Bundle, network: str, source: Source, period_s: tuple[float, float]
) -> Iterator[str]:
    """Warn if, by its manifest, `network` or the bundled model it was fine-tuned from was trained on scored data."""
    trained_on = bundle.networks[network].record.trained_on
    for directory in list_bundle_directories(PRETRAINED):
        if trained_on.endswith(f", starting from {directory.name}"):
            trained_on += "; " + read_manifest(directory).networks[network].trained_on
    if source.simulated:
        if source.name in trained_on:
            yield f"{bundle.name} was trained on this simulated world, so its scores may be optimistic."
        return
    scoring_start, scoring_end = (to_datetime(time_s).date().isoformat() for time_s in period_s)
    for training_start, training_end in dict.fromkeys(_TRAINING_DATES.findall(trained_on)):
        training = f"{bundle.name} was trained on data from {training_start} to {training_end}"
        if training_end == scoring_start:
            yield f"{training}. Scoring begins on that last day, so the two may overlap by some hours."
        elif training_start <= scoring_end and scoring_start < training_end:
            yield f"{training}, which overlaps the scored period, so its scores may be optimistic."
