import polars as pl
import pytest

from sectorcast.domain.airports import UNKNOWN_AIRPORT, get_airports


@pytest.mark.parametrize(
    ("codes", "icao"), [(["PBI", "KPBI", "DJT", " pbi"], "KDJT"), (["KIV", "RMO"], "LUKK"), (["FVHA", "HRE"], "FVRG")]
)
def test_former_codes_resolve_to_the_current_icao_code(codes, icao):
    assert set(get_airports().to_icao(pl.Series(codes))) == {icao}


def test_unassigned_code_is_unknown():
    assert get_airports().find_index("ZZZZ") == UNKNOWN_AIRPORT
