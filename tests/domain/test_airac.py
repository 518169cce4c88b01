from datetime import UTC, datetime

import numpy as np
import pytest

from sectorcast.domain.airac import format_cycle_name, parse_cycle_period_s
from sectorcast.utils.errors import InputError


def get_midnight_s(*date):
    return datetime(*date, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(("date", "name"), [((2016, 1, 7), "1601"), ((2020, 12, 31), "2014"), ((2021, 1, 28), "2101")])
def test_known_cycles_have_the_published_start_dates(date, name):
    assert format_cycle_name(get_midnight_s(*date)) == name != format_cycle_name(get_midnight_s(*date) - 1)
    assert parse_cycle_period_s(name)[0] == get_midnight_s(*date)


def test_cycle_range_spans_first_start_to_last_end():
    assert parse_cycle_period_s("1601-1603") == (get_midnight_s(2016, 1, 7), get_midnight_s(2016, 3, 31))


def test_every_time_is_within_its_named_cycle():
    for time_s in np.random.default_rng(0).uniform(1e8, 3e9, 300):
        start_s, end_s = parse_cycle_period_s(format_cycle_name(time_s))
        assert start_s <= time_s < end_s


@pytest.mark.parametrize("name", ["2114", "1600", "16", "1603-1601", "May"])
def test_invalid_cycle_names_are_rejected(name):
    with pytest.raises(InputError, match="AIRAC"):
        parse_cycle_period_s(name)
