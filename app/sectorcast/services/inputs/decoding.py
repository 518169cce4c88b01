"""Decoding JSON into typed values, with errors that name the field."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec

from sectorcast.services.inputs.json_limits import count_json_values
from sectorcast.utils.cancellation import raise_if_cancelled
from sectorcast.utils.errors import InputError, Rejected, TooLargeError
from sectorcast.utils.units import DAY_S, to_datetime

# What msgspec raises for a value of the wrong type, for invalid UTF-8, and for excessive nesting.
DECODING_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
MAX_ITEMS = {
    "flights": 200_000,
    "regulations": 5_000,
    "weather": 50_000,
    "radar": 200,
    "candidates": 50_000,
    "measures": 20_000,
}
# For one item, or one untyped document such as GeoJSON.
MAX_JSON_VALUES = 8_000_000
# Smaller content is cheap to decode whatever it holds, so its items are counted afterwards.
MIN_COUNTED_BYTES = 4 * 2**20
# Tells a JSON body, or an empty one, from a file.
JSON_START_PATTERN = re.compile(rb"\s*([{\[]|\Z)")

get_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


class MalformedError(InputError):
    """The content is not valid JSON."""


@dataclass(frozen=True)
class DecodedItems[Item]:
    """The valid items of a list with the index of each in that list, and the rejected ones."""

    items: list[Item] = field(default_factory=list)
    indices: list[int] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)

    def merge_rejections(self, later: Sequence[Rejected]) -> list[Rejected]:
        """All rejections, indexed by the original list. Those in `later` are indexed by `items`."""
        return self.rejected + [msgspec.structs.replace(item, index=self.indices[item.index]) for item in later]


def decode_json[Value](content: bytes | msgspec.Raw, value_type: type[Value], field: str | None = None) -> Value:
    if value_type == dict[str, Any]:
        _check_value_count(content, field)
    try:
        return get_decoder(value_type).decode(content)
    except msgspec.ValidationError as error:
        raise _to_input_error(error, field) from None
    except RecursionError:
        raise MalformedError("JSON is nested too deeply", field) from None
    except DECODING_ERRORS as error:
        raise MalformedError(str(error), field) from None


def convert_parameters[Value](parameters: Mapping[str, str | list[str]], value_type: type[Value]) -> Value:
    """Convert URL query parameters to a struct."""
    try:
        return msgspec.convert(dict(parameters), value_type, strict=False)
    except msgspec.ValidationError as error:
        raise _to_input_error(error, None) from None


def decode_items[Item](
    content: msgspec.Raw, field: str, decode_item: Callable[[msgspec.Raw], Item]
) -> DecodedItems[Item]:
    """Decode a JSON array item by item. An item is rejected if `decode_item` raises `InputError`."""
    check_array_length(content, field)
    raw_items = decode_json(content, list[msgspec.Raw] | None, field) or []  # type: ignore[arg-type]
    check_item_count(len(raw_items), field)
    decoded: DecodedItems[Item] = DecodedItems()
    for index, raw in enumerate(raw_items):
        raise_if_cancelled()
        _check_value_count(raw, field)
        try:
            decoded.items.append(decode_item(raw))
        except InputError as error:
            decoded.rejected.append(Rejected(index, _extract_id(raw), str(error), field))
        else:
            decoded.indices.append(index)
    return decoded


def check_array_length(content: msgspec.Raw, field: str) -> None:
    """Refuse a large JSON array with too many items, before it is decoded."""
    if len(content) >= MIN_COUNTED_BYTES:
        check_item_count(count_json_values(content).item_count, field)


def check_item_count(item_count: int, field: str) -> None:
    if item_count > MAX_ITEMS[field]:
        raise TooLargeError(f"got {item_count:,} items, more than {MAX_ITEMS[field]:,} in one request", field)


def check_period(start_s: float, end_s: float, max_days: int) -> None:
    if end_s <= start_s:
        raise InputError(f"{format_time(end_s)} must be later than start ({format_time(start_s)})", "end")
    if end_s - start_s > max_days * DAY_S:
        limit = "24 hours" if max_days == 1 else f"{max_days} days"
        raise TooLargeError(f"{format_time(end_s)} is more than {limit} after start ({format_time(start_s)})", "end")


def format_time(time_s: float) -> str:
    return f"{to_datetime(time_s):%Y-%m-%dT%H:%M:%SZ}"


def _check_value_count(content: bytes | msgspec.Raw, field: str | None) -> None:
    if len(content) > MAX_JSON_VALUES and (value_count := count_json_values(content).value_count) > MAX_JSON_VALUES:
        raise TooLargeError(f"got {value_count:,} JSON values in one object, more than {MAX_JSON_VALUES:,}", field)


class _ItemWithId(msgspec.Struct):
    id: str | int | None = None


def _extract_id(raw: msgspec.Raw) -> str | None:
    try:
        item_id = get_decoder(_ItemWithId).decode(raw).id
    except DECODING_ERRORS:
        return None
    return None if item_id is None else str(item_id)[:200]


def _to_input_error(error: msgspec.ValidationError, parent_field: str | None) -> InputError:
    message, _, path = str(error).partition(" - at `$")
    field = (parent_field or "") + path.rstrip("`")
    if match := re.search(r"(?:required|unknown) field `(.{1,80})`", message):
        field += f".{match[1]}"
    return InputError(message[:1].lower() + message[1:300], field.lstrip(".") or None)
