"""The FastAPI application."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from sectorcast.api.access import AccessTable
from sectorcast.api.background import run_background_tasks
from sectorcast.api.error_handlers import register_exception_handlers
from sectorcast.api.event_streams import EventStreams
from sectorcast.api.middleware.auth import AuthMiddleware
from sectorcast.api.middleware.body_buffer import BodyBufferMiddleware
from sectorcast.api.middleware.concurrency_limit import ConcurrencyLimitMiddleware
from sectorcast.api.middleware.poll_sharing import PollSharingMiddleware
from sectorcast.api.middleware.request_logging import RequestLoggingMiddleware
from sectorcast.api.openapi import build_openapi_document
from sectorcast.api.routers import ROUTERS
from sectorcast.console.pages import add_console
from sectorcast.services.container import ServiceContainer
from sectorcast.settings import Settings, load_settings


def create_app(settings: Settings | None = None, load_demo: bool = False) -> FastAPI:
    services = ServiceContainer(settings or load_settings())
    event_streams = EventStreams(services)

    @asynccontextmanager
    async def manage_lifespan(_: FastAPI) -> AsyncIterator[None]:
        event_streams.close_on_shutdown_signal()
        stop_event = threading.Event()
        threading.Thread(target=run_background_tasks, args=(services, load_demo, stop_event), daemon=True).start()
        yield
        stop_event.set()
        services.database.dispose()

    app = FastAPIOffline(
        title="Sectorcast",
        summary="Forecasts of sector flow, ATFM delay and route choice",
        version=version("sectorcast"),
        lifespan=manage_lifespan,
        static_url="/docs/files",
        redoc_url=None,
        # Swagger UI would otherwise send the document's URL to an external validator.
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = services
    app.state.event_streams = event_streams
    app.openapi = cache(partial(build_openapi_document, app))  # type: ignore[method-assign]
    register_exception_handlers(app, services.database)
    add_console(app)
    # So far the application has only the routes of the documentation and the console.
    access_table = AccessTable([route for router in ROUTERS for route in router.routes], page_routes=app.routes)
    for router in ROUTERS:
        app.include_router(router)
    # The middleware added last receives a request first.
    app.add_middleware(ConcurrencyLimitMiddleware, settings=services.settings, access_table=access_table)
    app.add_middleware(PollSharingMiddleware, services=services, access_table=access_table)
    app.add_middleware(BodyBufferMiddleware, settings=services.settings, access_table=access_table)
    app.add_middleware(AuthMiddleware, settings=services.settings, access_table=access_table)
    app.add_middleware(RequestLoggingMiddleware, access_table=access_table)
    return app
