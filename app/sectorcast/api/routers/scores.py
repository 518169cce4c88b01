"""The scores of kept forecasts."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from sectorcast.api.access import READ_ACCESS, declare_access
from sectorcast.api.dependencies import ServicesDependency, build_json_response, parse_optional_time_s
from sectorcast.api.openapi import build_openapi_metadata
from sectorcast.formatters.views import to_scores_reply
from sectorcast.schemas.scores import ScoresReply
from sectorcast.services import scores
from sectorcast.services.demo_scores import get_demo_scores

router = APIRouter(tags=["Forecasts"])
# PostgreSQL cannot compare text that contains NUL.
_NAME_PATTERN = r"^[^\x00]{1,200}$"


@router.get("/forecasts/scores", **build_openapi_metadata(ScoresReply))
@declare_access(READ_ACCESS)
def get_scores(
    services: ServicesDependency,
    airspace: Annotated[str, Query(pattern=_NAME_PATTERN, examples=["upper"])],
    model: Annotated[str | None, Query(pattern=_NAME_PATTERN)] = None,
    start: str | None = None,
    end: str | None = None,
    as_of: str | None = None,
    demo: bool = False,
) -> Response:
    """Score the flow forecasts requested with `keep` from `start` to `end`, by default the last seven days of them."""
    as_of_s = services.resolve_as_of_s(as_of)
    if demo:
        result = get_demo_scores(airspace, as_of_s, services.models.get_bundle(model), services.cache)
    else:
        start_s = parse_optional_time_s(start, "start")
        query = scores.ScoresQuery(airspace, as_of_s, model, start_s, parse_optional_time_s(end, "end"))
        result = scores.get_scores(query, services.reference.get_reference_data(), services.archive, services.traffic)
    return build_json_response(to_scores_reply(result, airspace, as_of_s))
