import pytest

from sectorcast.readers.navdata import read_navdata
from sectorcast.utils.errors import InputError


def test_invalid_rows_are_dropped_and_reported():
    navdata, dropped = read_navdata(b"Name;Lat;Lon;Airway;Sequence\nab;1,5;2;a1;1\nCD;91;0;;\nEF;x;0;;\nGH;3;4;A1;1\n")
    assert navdata.airways == {"A1": (("AB", (1.5, 2)),)}
    assert [group.first_rows for group in dropped] == [(4,), (3,), (5,)]
    with pytest.raises(InputError, match="no row contains a valid fix; row 2, the position is not on Earth"):
        read_navdata(b"name,lat,lon\nAB,100,0\n")
