"""The HTTP endpoints. A route's `name`, by default its handler's, is its OpenAPI operation id and must not change."""

from sectorcast.api.routers import (
    airspaces,
    catalogue,
    events,
    feeds,
    files,
    forecasts,
    health,
    measures,
    models,
    navdata,
    radar,
    reference,
    scores,
    stored_traffic,
    views,
)

_QUERY_MODULES = (forecasts, measures, scores, views, files, events)
_STORAGE_MODULES = (feeds, radar, stored_traffic, airspaces, reference, navdata, catalogue)
ROUTERS = [module.router for module in (*_QUERY_MODULES, *_STORAGE_MODULES, models, health)]
