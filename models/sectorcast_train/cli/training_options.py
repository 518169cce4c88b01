"""The options that select the base model and the training configuration."""

import hashlib
import shlex
import sys
from dataclasses import astuple, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sectorcast_train.cli import shared
from sectorcast_train.cli.data_options import DataOptions

if TYPE_CHECKING:
    from sectorcast_train.config import TrainingConfig
    from sectorcast_train.training.run import Provenance


@dataclass(frozen=True)
class TrainingOptions:
    base: Annotated[
        str, typer.Option(help="The model set to fine-tune. It also supplies the networks that are not trained.")
    ] = "default"
    from_scratch: Annotated[
        bool, typer.Option("--from-scratch", help="Start from random weights instead of those of --base.")
    ] = False
    config: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A TOML file of settings.")] = None
    effort: shared.Effort = 1.0
    seed: shared.Seed = 0

    def load_config(self) -> TrainingConfig:
        from sectorcast_train.config import load_training_config

        return load_training_config(self.config, self.from_scratch, self.effort)

    def build_provenance(self) -> Provenance:
        from sectorcast.inference.bundle import find_bundle
        from sectorcast_train.training.run import Provenance

        return Provenance(find_bundle(self.base), self.from_scratch, self.seed, _format_command_line())

    def compute_fingerprint(self, data: DataOptions, *extra_inputs: object) -> str:
        """Hash everything that determines a run's result, including the size and modification time of input files."""
        from sectorcast.inference.bundle import MANIFEST_FILE

        values = [item for value in astuple(data) for item in (value if isinstance(value, list) else [value])]
        files = [value for value in values if isinstance(value, Path) and value.exists()]
        file_stats = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        base_manifest = (self.build_provenance().base_directory / MANIFEST_FILE).read_bytes()
        inputs = (version("sectorcast"), self, self.load_config(), data, file_stats, base_manifest, extra_inputs)
        return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def _format_command_line() -> str:
    """Return the command for the manifest. Bundles are shared, so paths outside the working directory are removed."""
    return shlex.join(["sectorcast", *map(_strip_external_directory, sys.argv[1:])])


def _strip_external_directory(argument: str) -> str:
    option, separator, value = argument.partition("=") if argument.startswith("--") else ("", "", argument)
    is_external = Path(value).is_absolute() or value.startswith("..")
    return option + separator + (Path(value).name if is_external else value)
