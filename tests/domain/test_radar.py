import msgspec
import numpy as np
import pytest

from sectorcast.domain.radar import RadarFrame
from sectorcast.schemas.radar import RadarItem
from sectorcast.services.inputs.radar_decoding import to_radar_frame
from sectorcast.utils.errors import InputError, TooLargeError

GRID = {"bbox": [0, 0, 1, 1], "dbz": [[-32, None], [40, 0]]}


def parse_frame(**fields):
    return to_radar_frame(msgspec.convert({"time": "2026-08-19T11:00:00Z"} | fields, RadarItem))


def test_no_echo_and_no_coverage_are_distinct():
    np.testing.assert_array_equal(parse_frame(**GRID).dbz, [[-np.inf, np.nan], [40, 0]])


def test_serialization_preserves_the_content_key():
    frames = [
        parse_frame(**GRID),
        parse_frame(**GRID, issued_at="2026-08-19T10:00:00Z"),
        parse_frame(**GRID, echo_top_fl=[[0, None], [350, 100]]),
        parse_frame(**GRID | {"bbox": [0, 0, 2, 1]}),
        parse_frame(**GRID | {"dbz": [[-32, None], [41, 0]]}),
        parse_frame(sectors={"A": 40, "B": [10, None]}, echo_top_fl={"B": 300}),
    ]
    assert len({frame.key for frame in frames}) == len(frames)
    assert [RadarFrame.from_bytes(frame.to_bytes()).key for frame in frames] == [frame.key for frame in frames]


def test_corrupt_bytes_are_rejected():
    data = parse_frame(**GRID).to_bytes()
    for corrupt in (b"", data[:-3], data[:-3] + b"abc"):
        with pytest.raises(InputError):
            RadarFrame.from_bytes(corrupt)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "give either"),
        (GRID | {"sectors": {"A": 1}}, "give either"),
        (GRID | {"dbz": [[1, 2], [3]]}, "^dbz: "),
        (GRID | {"dbz": []}, "^dbz: "),
        (GRID | {"dbz": [[-999]]}, r"dbz\[0\]\[0\]"),
        (GRID | {"bbox": [0, 1, 1, 0]}, "^bbox: "),
        (GRID | {"echo_top_fl": [[1]]}, "^echo_top_fl: "),
        (GRID | {"issued_at": "2026-08-19T12:00:00Z"}, "^issued_at: "),
        (GRID | {"time": "2026-08-19T12:00:00"}, "time"),
        ({"sectors": {"A": 1}, "echo_top_fl": {"B": 300}}, "^echo_top_fl: 'B'"),
    ],
)
def test_errors_name_the_field(fields, message):
    with pytest.raises((InputError, msgspec.ValidationError), match=message):
        parse_frame(**fields)


def test_inline_frame_above_the_size_limit_is_rejected():
    with pytest.raises(TooLargeError, match="/radar"):
        parse_frame(**GRID | {"dbz": [[0] * 1001] * 1000})
