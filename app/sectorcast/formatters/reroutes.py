"""Formatting the alternative routes of a flight."""

import msgspec

from sectorcast.formatters.common import build_reply_fields
from sectorcast.schemas.reroutes import Reroute, ReroutesReply
from sectorcast.services.reroutes import RerouteResult


def to_reroutes_reply(result: RerouteResult) -> ReroutesReply:
    return ReroutesReply(
        flight=result.flight_id,
        current=msgspec.convert(result.current.row(0, named=True), Reroute),
        routes=msgspec.convert(result.routes.to_dicts(), list[Reroute]),
        **build_reply_fields(result.diagnostics),
    )
