"""Events for hotspots and regulations: the differences between the live state and what was last published.

Each subscriber polls `read_events`. Whichever finds its topic out of date, on any worker, refreshes it for all.
"""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from sectorcast.schemas.events import AirportHotspotEvent, EventOptions, HotspotEvent, RegulationEvent, ResetEvent
from sectorcast.services.container import ServiceContainer
from sectorcast.services.flow import FlowQuery, get_flow_forecast
from sectorcast.services.inputs.decoding import get_decoder
from sectorcast.services.stored_traffic import get_stored_regulations
from sectorcast.storage import event_log
from sectorcast.storage.event_log import NewEvent, StoredEvent, Topic
from sectorcast.storage.state_version import get_state_version
from sectorcast.utils.cache import build_cache_key
from sectorcast.utils.units import to_datetime

# Forecasts change with time alone, so a topic is refreshed this often even if nothing is written.
MAX_REFRESH_INTERVAL_S = 30
# After a refresh, a topic pauses for this multiple of the time that it took, which bounds its share of a core.
PAUSE_FACTOR = 4
# A hotspot counts as changed if its start or end does, or if its probability moves by this much.
MIN_PROBABILITY_CHANGE = 0.1

ItemEvent = HotspotEvent | AirportHotspotEvent | RegulationEvent


class StreamEvent(NamedTuple):
    # None within a list of the current items, from which a stream can resume only after the last.
    id: str | None
    kind: str
    content: bytes


def validate_event_options(services: ServiceContainer, options: EventOptions) -> None:
    services.models.get_bundle(options.model)
    if options.airspace is not None:
        services.reference.get_reference_data().get_airspace(options.airspace)


def read_events(
    services: ServiceContainer, options: EventOptions, last_id: str | None
) -> tuple[list[StreamEvent], str]:
    """Return the events after `last_id` and the id to pass next. Without `last_id`, each current item appears."""
    topic = _refresh_topic(services, options)
    match = re.fullmatch(rf"{topic.log_id}-([0-9]{{1,18}})", last_id or "")
    if match and 0 <= topic.last_number - (number := int(match[1])) <= event_log.MAX_RESUMABLE_EVENTS:
        stored = services.events.get_events_after(topic, number) if number < topic.last_number else []
        events = [StreamEvent(f"{topic.log_id}-{event.number}", event.kind, event.content) for event in stored]
        return events, f"{topic.log_id}-{number + len(events)}"

    current, number = services.events.get_current_events(topic)
    appeared = [msgspec.structs.replace(_decode_event(event), change="appeared") for event in current]
    items = [ResetEvent(), *appeared] if last_id else appeared
    events = [StreamEvent(None, *_encode_event(item)) for item in items]
    next_id = f"{topic.log_id}-{number}"
    if events:
        events[-1] = events[-1]._replace(id=next_id)
    return events, next_id


def _refresh_topic(services: ServiceContainer, options: EventOptions) -> Topic:
    name = build_cache_key("events", 1, options.airspace, options.horizon_min, options.alert_probability, options.model)
    topic = services.events.get_or_create_topic(name)
    state_version = get_state_version(services.database)
    start_s = time.time()
    wait_s = MAX_REFRESH_INTERVAL_S if state_version == topic.state_version else 0
    if start_s < topic.locked_until_s + wait_s or not (leased := services.events.acquire_lease(topic)):
        return topic
    try:
        published, _ = services.events.get_current_events(leased)
        changes = list(_find_changes(published, _get_live_items(services, options), start_s))
    except Exception:
        services.events.append_and_release(leased, [], topic.state_version, time.time())
        raise
    end_s = time.time()
    pause_s = min(PAUSE_FACTOR * (end_s - start_s), MAX_REFRESH_INTERVAL_S)
    return services.events.append_and_release(leased, changes, state_version, end_s + pause_s)


def _get_live_items(services: ServiceContainer, options: EventOptions) -> Iterator[ItemEvent]:
    source = services.open_source(None)
    as_of = to_datetime(source.as_of_s)
    for regulation in get_stored_regulations(services.traffic, source.as_of_s):
        if regulation.end_s > source.as_of_s:
            yield RegulationEvent("appeared", as_of, regulation)
    bundle = services.models.get_bundle(options.model)
    for airspace in source.get_reference_data().airspaces:
        if options.airspace in (None, airspace):
            query = FlowQuery(airspace, options.horizon_min, alert_probability=options.alert_probability, is_live=True)
            result = get_flow_forecast(query, source, bundle, services.cache, archive=services.archive)
            yield from (HotspotEvent("appeared", as_of, airspace, item) for item in result.hotspots)
            yield from (AirportHotspotEvent("appeared", as_of, airspace, item) for item in result.airport_hotspots)


def _find_changes(published: list[StoredEvent], live_items: Iterator[ItemEvent], now_s: float) -> Iterator[NewEvent]:
    decoded = ((event.number, _decode_event(event)) for event in published)
    unmatched = {_get_item_key(item): (number, item) for number, item in decoded}
    for item in live_items:
        number, previous = unmatched.pop(_get_item_key(item), (None, None))
        if previous is None:
            yield NewEvent(*_encode_event(item), is_current=True, previous_number=None)
        elif _has_changed(previous, item):
            changed = msgspec.structs.replace(item, change="changed")
            yield NewEvent(*_encode_event(changed), is_current=True, previous_number=number)
    for number, previous in unmatched.values():
        cleared = msgspec.structs.replace(previous, change="cleared", as_of=to_datetime(now_s))
        yield NewEvent(*_encode_event(cleared), is_current=False, previous_number=number)


def _get_item_key(item: ItemEvent) -> tuple[str, ...]:
    return (item.regulation.id,) if isinstance(item, RegulationEvent) else (item.airspace, item.hotspot.id)


def _has_changed(previous: ItemEvent, item: ItemEvent) -> bool:
    match previous, item:
        case HotspotEvent(hotspot=old) | AirportHotspotEvent(hotspot=old), HotspotEvent(
            hotspot=new
        ) | AirportHotspotEvent(hotspot=new):
            has_moved = (old.start, old.end) != (new.start, new.end)
            return has_moved or abs(new.probability - old.probability) >= MIN_PROBABILITY_CHANGE
        case RegulationEvent(regulation=old_version), RegulationEvent(regulation=new_version):
            # A feed that repeats a regulation changes only its `known_at`.
            return msgspec.structs.replace(old_version, known_at=new_version.known_at) != new_version
    return True


def _encode_event(event: ItemEvent | ResetEvent) -> tuple[str, bytes]:
    return str(event.__struct_config__.tag), msgspec.json.encode(event)


def _decode_event(event: StoredEvent) -> ItemEvent:
    item: ItemEvent = get_decoder(ItemEvent).decode(event.content)
    return item
