import pytest

from sectorcast.readers.messages.adexp_parser import parse_adexp
from sectorcast.utils.errors import InputError


def test_fields_are_parsed_and_lists_are_skipped():
    message = parse_adexp(
        "-title IFPL -ARCID TST1-ROUTE N0450F350\n  DCT AAAAA - REGUL A -REGUL B\n"
        "-BEGIN RTEPTS -PT -PTID AAAAA -FL F350 -PT -PTID BBBBB -END RTEPTS"
    )
    assert (message.title, message.get_value("ARCID"), message.get_value("ROUTE")) == (
        "IFPL",
        "TST1",
        "N0450F350 DCT AAAAA",
    )
    assert message.get_values("REGUL") == ["A", "B"]
    assert message.get_value("PTID") is None


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("-ARCID TST1", "must start with -TITLE; received '-ARCID TST1'"),
        ("-TITLE SAM -BEGIN ADDR -FAC X", "ADDR has no -END"),
        ("-TITLE SAM -END ADDR", "ADDR has no -BEGIN"),
        ("-TITLE SAM -ARCID A -ARCID B", "ARCID: repeated .*'A' and 'B'"),
    ],
)
def test_syntax_error_names_its_cause(text, expected_error):
    with pytest.raises(InputError, match=expected_error):
        parse_adexp(text).get_value("ARCID")
