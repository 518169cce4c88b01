"""Serves the console's static files."""

import os
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import PathLike, StaticFiles
from starlette.types import Scope

STATIC_URL_PATH = "/console"
# Forbids inline code and other origins. With Trusted Types the browser also rejects strings assigned to `innerHTML`.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


class _ConsoleStaticFiles(StaticFiles):
    def file_response(
        self, full_path: PathLike, stat_result: os.stat_result, scope: Scope, status_code: int = 200
    ) -> Response:
        response = super().file_response(full_path, stat_result, scope, status_code)
        # `no-cache` forces revalidation, so that a browser never mixes modules of two releases.
        response.headers.update({"Content-Security-Policy": CONTENT_SECURITY_POLICY, "Cache-Control": "no-cache"})
        # The Windows registry may map `.js` to text/plain, which browsers refuse to load as a module.
        if str(full_path).endswith(".js"):
            response.headers["Content-Type"] = "text/javascript; charset=utf-8"
        return response


def add_console(app: Starlette) -> None:
    static_files = _ConsoleStaticFiles(directory=Path(__file__).with_name("static"))

    async def get_index_page(request: Request) -> Response:
        return await static_files.get_response("index.html", request.scope)

    app.add_route("/", get_index_page, include_in_schema=False)
    app.mount(STATIC_URL_PATH, static_files)
