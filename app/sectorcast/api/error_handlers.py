"""Converting exceptions to RFC 9457 problem documents."""

import errno
import logging
from collections.abc import Mapping
from http import HTTPStatus

import msgspec
import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from sectorcast.schemas.common import Problem
from sectorcast.services.inputs.decoding import MalformedError
from sectorcast.storage.database import TRANSIENT_DATABASE_ERRORS, get_driver_message
from sectorcast.utils.cancellation import ComputationCancelledError
from sectorcast.utils.errors import ChoiceError, InputError, MissingExtraError, NotFoundError, TooLargeError

PROBLEM_MEDIA_TYPE = "application/problem+json"
_STATUS_BY_ERROR = {MalformedError: 400, NotFoundError: 404, TooLargeError: 413}

log = logging.getLogger(__name__)


def build_problem_response(
    status: int,
    detail: str,
    field: str | None = None,
    headers: Mapping[str, str] | None = None,
    choices: list[str] | None = None,
) -> Response:
    problem = Problem("about:blank", HTTPStatus(status).phrase, status, detail, field, choices)
    return Response(msgspec.json.encode(problem), status, headers, PROBLEM_MEDIA_TYPE)


def build_unavailable_response(detail: str, retry_after_s: int = 1) -> Response:
    return build_problem_response(503, detail, headers={"Retry-After": str(retry_after_s)})


def build_outage_response(error: Exception) -> Response:
    log.warning("The database is unavailable: %s", get_driver_message(error))
    return build_unavailable_response("the database is unavailable; it is safe to send the request again", 2)


def build_cancelled_response() -> Response:
    """Only the log and the metrics see it. 499 is nginx's status for a request whose client has disconnected."""
    return Response(status_code=499)


def register_exception_handlers(app: FastAPI, database: sa.Engine) -> None:
    @app.exception_handler(InputError)
    async def handle_input_error(_: Request, error: InputError) -> Response:
        return build_problem_response(_STATUS_BY_ERROR.get(type(error), 422), str(error), error.field)

    @app.exception_handler(ChoiceError)
    async def handle_choice_error(_: Request, error: ChoiceError) -> Response:
        return build_problem_response(422, str(error), error.field, choices=error.choices)

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_parameter(_: Request, error: RequestValidationError) -> Response:
        first_error = error.errors()[0]
        field = str(first_error["loc"][-1])
        return build_problem_response(422, f"{field}: {first_error['msg']}", field)

    @app.exception_handler(HTTPException)
    async def handle_http_exception(_: Request, error: HTTPException) -> Response:
        return build_problem_response(error.status_code, error.detail, headers=error.headers)

    @app.exception_handler(MissingExtraError)
    async def handle_missing_extra(_: Request, error: MissingExtraError) -> Response:
        return build_problem_response(415, f"on this server, {error}")

    @app.exception_handler(sa.exc.DataError)
    async def handle_data_error(_: Request, error: sa.exc.DataError) -> Response:
        detail = f"the database cannot store a value in the request: {get_driver_message(error):.200}"
        return build_problem_response(422, detail)

    @app.exception_handler(ComputationCancelledError)
    async def handle_cancellation(_: Request, __: Exception) -> Response:
        return build_cancelled_response()

    @app.exception_handler(OSError)
    async def handle_full_disk(_: Request, error: OSError) -> Response:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise error
        log.error("The disk is full: %s", error)
        return build_unavailable_response("the server's disk is full", 30)

    async def handle_database_outage(_: Request, error: Exception) -> Response:
        return build_outage_response(error)

    for error_type in (*TRANSIENT_DATABASE_ERRORS, database.dialect.loaded_dbapi.OperationalError):
        app.add_exception_handler(error_type, handle_database_outage)
