"""Listing, installing and activating models."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Response

from sectorcast.api.access import READ_ACCESS, WRITE_ACCESS, declare_access
from sectorcast.api.dependencies import (
    Body,
    ServicesDependency,
    build_json_response,
)
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.inference.bundle import DEFAULT_MODEL
from sectorcast.schemas.models import BUNDLED_VERSION, Activation, ModelInstalled, ModelList, ModelSummary
from sectorcast.services.inputs.decoding import decode_json
from sectorcast.services.models import get_route_coefficients, summarize_model, summarize_models
from sectorcast.services.warm_up import validate_bundle
from sectorcast.storage.model_registry import NAME_PATTERN

router = APIRouter(prefix="/models", tags=["Models"])
ModelName = Annotated[str, Path(pattern=NAME_PATTERN, examples=[DEFAULT_MODEL])]
VersionDigest = Annotated[str, Path(pattern="^[0-9a-f]{12}$")]


@router.get("", **build_openapi_metadata(ModelList))
@declare_access(READ_ACCESS)
def list_models(services: ServicesDependency) -> Response:
    return build_json_response(ModelList(summarize_models(services.models)))


@router.post("/{name}/versions", **build_openapi_metadata(ModelInstalled, file_media_type="application/octet-stream"))
@declare_access(WRITE_ACCESS)
def install_model(name: ModelName, body: Body, services: ServicesDependency, activate: bool = False) -> Response:
    """Validate and store a bundle, sent as a zip file. The first version of a new name is activated at once."""
    bundle = services.models.install(name, body, validate_bundle, activate)
    return build_json_response(ModelInstalled(bundle.version, summarize_model(services.models, name)))


@router.post("/{name}/activate", **build_openapi_metadata(ModelSummary, Activation, {"version": BUNDLED_VERSION}))
@declare_access(WRITE_ACCESS)
def activate_model(name: ModelName, body: Body, services: ServicesDependency) -> Response:
    """Validate a version, then activate it for all workers."""
    services.models.activate(name, decode_json(body, Activation).version, validate_bundle)
    return build_json_response(summarize_model(services.models, name))


@router.post("/{name}/rollback", **build_openapi_metadata(ModelSummary))
@declare_access(WRITE_ACCESS)
def roll_back_model(name: ModelName, services: ServicesDependency) -> Response:
    """Undo the last activation."""
    services.models.roll_back(name, validate_bundle)
    return build_json_response(summarize_model(services.models, name))


@router.delete("/{name}/versions/{version}", status_code=204, **build_openapi_metadata())
@declare_access(WRITE_ACCESS)
def remove_model(name: ModelName, version: VersionDigest, services: ServicesDependency) -> None:
    """The active version can be removed only if it is the last version of its name."""
    services.models.remove(name, version)


@router.get("/{name}/route-coefficients", name="route_coefficients", **build_openapi_metadata(dict[str, Any]))
@declare_access(READ_ACCESS)
def list_route_coefficients(name: ModelName, services: ServicesDependency) -> Response:
    """The route logit's segments, and its coefficients with their standard errors, pooled and by segment."""
    return build_json_response(get_route_coefficients(services.models.get_bundle(name)))
