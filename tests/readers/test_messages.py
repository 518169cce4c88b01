import gzip
import textwrap
from datetime import datetime

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sectorcast.domain.flights import create_empty_flight_table
from sectorcast.domain.regulations import Regulation
from sectorcast.readers.message_matching import apply_messages
from sectorcast.readers.messages import MAX_SIZE_MB, read_message_file, read_messages
from sectorcast.utils.errors import InputError, TooLargeError

AS_OF_S = datetime.fromisoformat("2026-03-10T10:00Z").timestamp()
SLOT = (
    "-TITLE SAM -ARCID TST1 -IFPLID AA00000001 -ADEP EGLL -ADES LFPG -EOBD 260310 -EOBT 1100 -CTOT 1140 -TAXITIME 0020"
)
ADVISORY = """CTL ELEMENT: SFO
ARRIVALS ESTIMATED FOR: 10/1500Z - 10/1759Z
CUMULATIVE PROGRAM PERIOD: 10/1400Z - 10/1759Z
PROGRAM RATE: 30/30/36
DEP SCOPE: (MANUAL) ZOA ZLA ZSE ZLC ZDV ZAB
SIGNATURE:
26/03/10 09:30"""
XML = """<reply><regulations><item><regulationId>R1</regulationId>
<applicability><wef>2026-03-10T07:00</wef><unt>2026-03-10T11:00</unt></applicability>
<location><referenceLocation><type>AIRSPACE</type><id>S1</id></referenceLocation></location>
</item></regulations></reply>"""
TELEGRAMS = f"""ZCZC ABC001
FF EGLLTSTX
100900 EUCHZMTA
{SLOT}
NNNN
METAR EGLL 100950Z 27010G20KT 1 1/2SM -RA BKN012 12/08 Q1010 NOSIG
{ADVISORY}
TAF AMD LFPG 100800Z 1009/1018 24020KT 9999 SCT030 PROB30 TEMPO 1013/1015 2000 TSRA FM101600 VRB02KT CAVOK= LFPO 100930Z NIL=
"""  # noqa: E501


def to_comparable(messages):
    return messages.regulations, messages.flights, messages.weather.rows(), messages.rejected, messages.counts


def test_mixed_text_is_split_and_invalid_messages_are_rejected():
    result = read_messages(f"good morning\n{TELEGRAMS}{XML}\n-TITLE SAM -ARCID TST2 {SLOT}", AS_OF_S, "eu")
    assert result.counts == {"sam": 2, "metar": 1, "ground_delay_program": 1, "taf": 1, "nil": 1, "nm_regulation": 1}
    assert [(item.index, item.id, item.input) for item in result.rejected] == [
        (0, None, "messages"),
        (7, "TST2", "messages"),
    ]
    assert result.rejected[1].reason == "line 20: EOBT: missing"
    assert [message.known_s for message in result.flights] == [AS_OF_S - 3600, None]


def create_line_wrapper(width):
    return lambda text: "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in text.splitlines())


@pytest.mark.parametrize(
    "reformat",
    [
        str.lower,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " \n\n\t"),
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: text.replace("ZLA", "\x1b[32mZLA\x1b[0m"),
        *map(create_line_wrapper, (16, 23, 30, 45, 69)),
    ],
)
def test_result_is_independent_of_case_whitespace_and_line_wrapping(reformat, tmp_path):
    path = tmp_path / "messages.txt"
    path.write_bytes(reformat(TELEGRAMS).encode())
    assert to_comparable(read_message_file(path, AS_OF_S)) == to_comparable(read_messages(TELEGRAMS, AS_OF_S))


def test_file_suffix_selects_the_format(tmp_path):
    expected = read_messages(ADVISORY, AS_OF_S).regulations
    (tmp_path / "a.CSV.gz").write_bytes(gzip.compress(f'Number;Text\n1;"{ADVISORY}"\n'.encode()))
    (tmp_path / "a.json").write_bytes(msgspec.json.encode([{"id": "no location"}, *expected]))
    (tmp_path / "a.xml").write_text(f'<?xml version="1.0" encoding="UTF-16"?>{XML}', "utf-16")
    assert read_message_file(tmp_path / "a.CSV.gz", AS_OF_S).regulations == expected
    json_result = read_message_file(tmp_path / "a.json", AS_OF_S)
    assert (json_result.regulations, "location" in json_result.rejected[0].reason) == (expected, True)
    assert read_message_file(tmp_path / "a.xml", AS_OF_S, "eu").counts == {"nm_regulation": 1}


@pytest.mark.parametrize(
    ("name", "data", "expected_error"),
    [
        ("a.txt", b"%PDF-1.7", "a PDF document"),
        ("a.txt", SLOT.encode("utf-16-le"), "UTF-8"),
        ("a.json", b"{}", "not a JSON list"),
        ("a.xml", XML[:-9].encode(), "XML cannot be read"),
        ("a.csv", b"title\nGROUND STOP\n", "no column named text"),
    ],
)
def test_unreadable_file_error_names_the_file_and_the_cause(name, data, expected_error, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name}: .*{expected_error}"):
        read_message_file(tmp_path / name, AS_OF_S)


def test_empty_text_produces_a_note():
    assert read_messages("\n", AS_OF_S).notes == ("no message was found",)


def test_text_above_the_size_limit_is_refused():
    with pytest.raises(TooLargeError, match="16,777,217 bytes"):
        read_messages(" " * (MAX_SIZE_MB * 2**20 + 1), AS_OF_S)


EDITS = st.tuples(
    st.integers(0, len(TELEGRAMS + XML)),
    st.integers(0, 4),
    st.text("0123456789", max_size=4) | st.text("/-:=<\n AZ", max_size=3) | st.text(max_size=2),
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(EDITS, min_size=1, max_size=12))
def test_corrupted_text_gives_valid_results_or_rejections(edits):
    text = TELEGRAMS + XML
    for index, removed_count, inserted in edits:
        text = text[:index] + inserted.replace("\0", "") + text[index + removed_count :]
    result = read_messages(text, AS_OF_S, "eu")
    msgspec.convert(msgspec.to_builtins(result.regulations), list[Regulation])
    assert len(apply_messages(create_empty_flight_table(), result.flights)) == len(result.flights)
    assert (result.weather["start"] < result.weather["end"]).all()
    assert all(rejected.reason for rejected in result.rejected)


@pytest.mark.parametrize(
    "heading", ["QU LHRTSXH AMSTSXH\nCDGTSXH\n.BRUEA7X 100900", ".BRUEA7X XH/100900 A12", "100900 EUCHZMTA REF 4711"]
)
def test_telegram_origin_gives_the_time(heading):
    expected = read_messages(f"100900 EUCHZMTA\n{SLOT}", AS_OF_S)
    assert to_comparable(read_messages(f"{heading}\n{SLOT}", AS_OF_S)) == to_comparable(expected)
