"""`sectorcast models`. It modifies the service's database, so a change takes effect in a running service at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from sectorcast.storage.model_registry import ModelRegistry

app = typer.Typer(no_args_is_help=True, help="List, install and switch the models that the service uses.")
Name = Annotated[str, typer.Argument(help="The value of `model` in requests. A request without it uses `default`.")]
Version = Annotated[str, typer.Argument(help="As `sectorcast models list` shows it.")]


@app.command("list")
def list_models() -> None:
    """Show every version, and which ones are active."""
    with _open_registry():
        pass


@app.command("install")
def install_model(
    name: Name,
    bundle: Annotated[Path, typer.Argument(exists=True, help="A directory that training wrote, or a zip file of one.")],
    activate: Annotated[
        bool, typer.Option("--activate", help="Activate it at once. The first version of a name always is.")
    ] = False,
) -> None:
    """Validate and store a bundle."""
    from sectorcast.inference.bundle_archive import pack_bundle
    from sectorcast.services.warm_up import validate_bundle

    with _open_registry() as models:
        models.install(name, pack_bundle(bundle) if bundle.is_dir() else bundle.read_bytes(), validate_bundle, activate)


@app.command("activate")
def activate_model(name: Name, version: Version) -> None:
    """Validate a version, then activate it."""
    from sectorcast.services.warm_up import validate_bundle

    with _open_registry() as models:
        models.activate(name, version, validate_bundle)


@app.command("rollback")
def roll_back_model(name: Name) -> None:
    """Undo the last activation."""
    from sectorcast.services.warm_up import validate_bundle

    with _open_registry() as models:
        models.roll_back(name, validate_bundle)


@app.command("remove")
def remove_model(name: Name, version: Version) -> None:
    """Delete an installed version."""
    with _open_registry() as models:
        models.remove(name, version)


@contextmanager
def _open_registry() -> Iterator[ModelRegistry]:
    """On exit, prints the resulting versions."""
    from sectorcast.cli.database import open_service_database
    from sectorcast.schemas.models import BUNDLED_VERSION
    from sectorcast.settings import load_settings
    from sectorcast.storage.model_registry import ModelRegistry
    from sectorcast.utils.units import to_datetime

    settings = load_settings()
    with open_service_database(settings) as database:
        models = ModelRegistry(settings, database)
        yield models
        print(f"{'name':20} {'version':12}  {'installed':20}  state")
        for name, versions in models.list_versions().items():
            for version, installed_s, is_active in versions:
                installed = f"{to_datetime(installed_s):%Y-%m-%dT%H:%M:%SZ}" if installed_s else BUNDLED_VERSION
                print(f"{name:20} {version:12}  {installed:20}  {'active' if is_active else ''}".rstrip())
