"""Access policies. Each route declares its own, and the middleware looks it up before the body is read."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from starlette.routing import BaseRoute, Mount, Route
from starlette.types import Scope

from sectorcast.settings import READ, WRITE

_POLICY_ATTRIBUTE = "access_policy"
_ROUTE_KEY = "sectorcast.route_access"


class AccessPolicy(NamedTuple):
    # The scope that an API key needs. None if no key is needed.
    required_scope: str | None
    # Whether the request counts towards the concurrency limit of that scope.
    is_queued: bool
    # Whether equal requests share one reply. It must be JSON that depends only on the request and the stored state.
    is_poll: bool = False


PUBLIC_ACCESS = AccessPolicy(None, is_queued=False)
READ_ACCESS = AccessPolicy(READ, is_queued=True)
POLL_ACCESS = AccessPolicy(READ, is_queued=True, is_poll=True)
WRITE_ACCESS = AccessPolicy(WRITE, is_queued=True)
# For monitoring, which must respond while the service is overloaded, and for streams, which have their own limit.
UNQUEUED_READ_ACCESS = AccessPolicy(READ, is_queued=False)


class RouteAccess(NamedTuple):
    policy: AccessPolicy
    # The route's path template. None if the request matches no API route.
    path: str | None


def declare_access[Handler: Callable[..., Any]](policy: AccessPolicy) -> Callable[[Handler], Handler]:
    """Decorate a route handler with its policy. The application does not start if a route has none."""

    def attach_policy(handler: Handler) -> Handler:
        setattr(handler, _POLICY_ATTRIBUTE, policy)
        return handler

    return attach_policy


class AccessTable:
    def __init__(self, api_routes: Iterable[BaseRoute], page_routes: Iterable[BaseRoute]) -> None:
        """`page_routes` are public: the pages contain no data, and ask for a key themselves."""
        self._entries_by_method: dict[str, list[tuple[re.Pattern[str], RouteAccess]]] = {"GET": []}
        for route in api_routes:
            if not isinstance(route, Route) or not hasattr(route.endpoint, _POLICY_ATTRIBUTE):
                raise TypeError(f"{route!r} has no access policy: decorate its handler with declare_access")
            access = RouteAccess(getattr(route.endpoint, _POLICY_ATTRIBUTE), route.path)
            for method in route.methods or ():
                self._entries_by_method.setdefault(method, []).append((route.path_regex, access))
        for route in page_routes:
            if isinstance(route, Route | Mount):
                self._entries_by_method["GET"].append((route.path_regex, RouteAccess(PUBLIC_ACCESS, None)))

    def find_access(self, scope: Scope) -> RouteAccess:
        """The result is cached in the ASGI `scope`. A request without a route needs a key, as any other does."""
        if _ROUTE_KEY not in scope:
            method = "GET" if scope["method"] == "HEAD" else scope["method"]
            entries = self._entries_by_method.get(method, ())
            matches = (access for pattern, access in entries if pattern.match(scope["path"]))
            scope[_ROUTE_KEY] = next(matches, RouteAccess(READ_ACCESS if method == "GET" else WRITE_ACCESS, None))
        return scope[_ROUTE_KEY]
