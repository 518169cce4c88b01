"""ATFM exemptions in flight plans, and slots of plans that are cancelled and refiled."""

import pytest

from sectorcast.domain.flights import create_empty_flight_table
from sectorcast.readers.message_matching import apply_messages
from sectorcast.readers.messages import read_messages
from support.builders import parse_clock_s

PLAN = "(FPL-ABC12-IS-B738/M-S/S-EKCH1400-N0450F{level} DCT-LOWW0130-{other}DOF/260819)"
IDENTITY = "-ARCID ABC12 -ADEP EKCH -ADES LOWW -EOBD 260819 -EOBT 1400"


def read_flight_table(*messages):
    result = read_messages("\n".join(messages), parse_clock_s("13:00"))
    assert result.rejected == ()
    return apply_messages(create_empty_flight_table(), result.flights)


def format_plan(sent="1000", level=370, other=""):
    return f"19{sent} EKCHZPZX\n" + PLAN.format(level=level, other=other)


def format_slot_message(sent, title, plan_id, fields):
    return f"19{sent} EUCHZMTA\n-TITLE {title} -IFPLID {plan_id} {IDENTITY} {fields}"


@pytest.mark.parametrize(
    ("status", "is_exempt"),
    [("SAR", True), ("FFR", True), ("HOSP MEDEVAC", True), ("HOSP", False), ("STATE RMK/HEAD WIND", False)],
)
def test_status_exempts_the_flight(status, is_exempt):
    for message in (format_plan(other=f"STS/{status} "), f"-TITLE IFPL {IDENTITY} -STS {status.partition(' RMK')[0]}"):
        assert bool(read_flight_table(message)["atfm_exempt"].item()) == is_exempt


@pytest.mark.parametrize("refiled", ["1130", "1133"])
def test_refiled_plan_is_one_flight_without_the_old_slot(refiled):
    messages = [
        format_plan(other="STS/ATFMX "),
        format_slot_message("1100", "SAM", "AB00000007", "-CTOT 1535 -TAXITIME 0010"),
        "191130 EKCHZPZX\n(CNL-ABC12-EKCH1400-LOWW-DOF/260819)",
        format_plan(refiled, level=250),
    ]
    assert read_flight_table(*messages).select("ctot", "cancelled", "atfm_exempt").rows() == [(None, False, False)]
    flights = read_flight_table(
        *messages,
        format_slot_message("1135", "SAM", "AB00000008", "-CTOT 1420 -TAXITIME 0010"),
        format_slot_message("1136", "SLC", "AB00000007", "-COMMENT FLIGHT CANCELLED"),
    )
    assert flights.select("atfm_delay_min", "cancelled").rows() == [(10, False)]
