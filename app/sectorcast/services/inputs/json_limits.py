"""Counting the values in JSON without decoding it. Three bytes, `{},`, decode to about seventy."""

from collections.abc import Buffer
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sectorcast.utils.arrays import jit_compile

_QUOTE, _BACKSLASH, _COMMA, _OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'


class JsonCounts(NamedTuple):
    """An empty array or object counts as having one value."""

    # The elements of the outermost array or object.
    item_count: int
    # The elements at any depth.
    value_count: int


def count_json_values(content: Buffer) -> JsonCounts:
    return JsonCounts(*_count_values(np.frombuffer(content, np.uint8)))


@jit_compile
def _count_values(content: NDArray[np.uint8]) -> tuple[int, int]:
    item_count = 1
    value_count = 0
    depth = 0
    index = 0
    while index < len(content):
        byte = content[index]
        index += 1
        if byte == _QUOTE:
            while index < len(content) and content[index] != _QUOTE:
                index += 2 if content[index] == _BACKSLASH else 1
            index += 1
        elif byte == _COMMA:
            item_count += depth == 1
            value_count += 1
        elif byte in (_OPEN_ARRAY, _OPEN_OBJECT):
            depth += 1
            value_count += 1
        elif byte in (_CLOSE_ARRAY, _CLOSE_OBJECT):
            depth -= 1
    return item_count, value_count
