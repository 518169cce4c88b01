import gzip
import subprocess
import sys
import types
from datetime import datetime

import h5py
import numpy as np
import pytest
from pyproj import Proj

from sectorcast.engine.weather.raster import find_cell_indices
from sectorcast.readers import radar
from sectorcast.readers.radar import read_radar, registry
from sectorcast.readers.radar.scaling import RadarHints
from sectorcast.utils.errors import InputError, TooLargeError
from support.radar_samples import (
    EXPECTED_DBZ,
    FRAME_TIME,
    LAEA,
    build_geotiff,
    build_mrms,
    build_netcdf3,
    build_netcdf4,
    build_netcdf_variables,
    build_odim,
)


def build_gzipped_mrms():
    return gzip.compress(build_mrms())


FILE_BUILDERS = [build_odim, build_netcdf4, build_netcdf3, build_geotiff, build_mrms, build_gzipped_mrms]


@pytest.mark.parametrize("build_file", FILE_BUILDERS)
def test_values_time_and_georeferencing(build_file):
    (frame,) = read_radar(build_file())
    np.testing.assert_array_equal(frame.dbz, EXPECTED_DBZ)
    assert (frame.time_s, frame.issued_s) == (FRAME_TIME.timestamp(), None)
    lat, lon = np.array([50.01, 50.01, 49.99, 49.99, 50.3]), np.array([9.99, 10.01, 9.99, 10.01, 10])
    assert find_cell_indices(frame.grid, lat, lon).tolist() == [0, 1, 2, 3, -1]


@pytest.mark.parametrize("build_file", FILE_BUILDERS)
def test_truncated_file_raises(build_file):
    content = build_file()
    for length in (0, 9, 30, len(content) // 2):
        with pytest.raises(InputError):
            read_radar(content[:length])


def test_corrupted_grib_image_raises():
    content = build_mrms()
    with pytest.raises(InputError, match="damaged"):
        read_radar(content[:-30] + bytes(26) + b"7777")


def test_zero_length_hdf5_heap_object_raises():
    content = bytearray(build_netcdf4())
    first_object = content.index(b"GCOL") + 16
    content[first_object : first_object + 16] = bytes(16)
    with pytest.raises(InputError, match="damaged"):
        read_radar(bytes(content))


def test_rain_is_converted_to_reflectivity():
    expected = [[-np.inf, np.nan], [39, 23]]
    rain = np.array([[0, -3], [10, 1]])
    identity_scale = {"gain": 1.0, "offset": 0.0}
    period = {"startdate": "20260819", "starttime": "105000", "enddate": "20260819", "endtime": "110500"}
    for content in (
        build_odim(rain, quantity="RATE", **identity_scale),
        build_odim(rain / 4, quantity="ACRR", **identity_scale, **period),
        build_mrms(rain, product=(6, 1)),
    ):
        np.testing.assert_array_equal(read_radar(content)[0].dbz, expected)


def test_error_names_missing_hint():
    hints = {}
    for missing, hint in {
        "time": {"time": FRAME_TIME},
        "gain": {"gain": 0.5, "offset": -32},
        "units": {"units": "dBZ"},
    }.items():
        with pytest.raises(InputError, match=f"^{missing}: "):
            read_radar(build_geotiff(has_metadata=False), RadarHints(**hints))
        hints |= hint
    np.testing.assert_array_equal(
        read_radar(build_geotiff(has_metadata=False), RadarHints(**hints))[0].dbz, EXPECTED_DBZ
    )
    with pytest.raises(InputError, match=r"^accumulation_min: "):
        read_radar(build_netcdf4(build_netcdf_variables(units="mm")))


def test_echo_tops():
    def add_tops(file):
        file["dataset2/data1/data"] = np.array([[0, 255], [100, 30]], np.uint8)
        what = {"product": "ETOP", "quantity": "HGHT", "gain": 0.1, "offset": 0.0, "nodata": 255.0, "undetect": 0.0}
        file.create_group("dataset2/what").attrs.update(what)

    for content in (build_odim(modify=add_tops), build_mrms() + build_mrms([[-1, -3], [10, 3]], product=(3, 44))):
        assert read_radar(content)[0].echo_tops.tolist() == [[0, 255], [66, 20]]


def test_netcdf_forecast_in_degrees_with_valid_range():
    time_attributes = {"units": "hours since 2026-08-19T11:05:00Z"}
    variables = {
        "time": (("time",), np.array([1.0, 2]), time_attributes),
        "issue": ((), np.array(0.0), time_attributes | {"standard_name": "forecast_reference_time"}),
        "lon": (("lon",), np.array([179.5, -179.5]), {"units": "degrees_east"}),
        "lat": (("lat",), np.array([1.0, 0]), {"units": "degrees_north"}),
        "echo": (("time", "lon", "lat"), np.array([[[-32.0, 40], [81, 0]]] * 2), {"units": "dBZ", "valid_max": 80}),
    }
    frames = read_radar(build_netcdf4(variables))
    assert [(frame.time_s - FRAME_TIME.timestamp(), frame.issued_s) for frame in frames] == [
        (lead_s, FRAME_TIME.timestamp()) for lead_s in (3600, 7200)
    ]
    np.testing.assert_array_equal(frames[1].dbz, EXPECTED_DBZ)
    assert find_cell_indices(frames[0].grid, np.array([0.0]), np.array([-179.5])).tolist() == [3]


@pytest.mark.parametrize("reference_type", ["link", "external", "virtual", "projection"])
def test_external_file_references_are_rejected(tmp_path, reference_type):
    other = tmp_path / "other.h5"
    other.write_bytes(build_odim())

    def add_external_reference(file):
        name = "dataset1/data1/data"
        if reference_type == "projection":
            file["where"].attrs["projdef"] = f"{LAEA} +nadgrids={other}"
            return
        del file[name]
        if reference_type == "link":
            file[name] = h5py.ExternalLink(str(other), name)
        elif reference_type == "external":
            file.create_dataset(name, (2, 2), "u1", external=[(str(other), 0, 4)])
        else:
            layout = h5py.VirtualLayout((2, 2), "u1")
            layout[:] = h5py.VirtualSource(str(other), name, (2, 2))
            file.create_virtual_dataset(name, layout)

    with pytest.raises(InputError, match="another file"):
        read_radar(build_odim(modify=add_external_reference))


def test_unsupported_format_raises():
    with pytest.raises(InputError, match="not a radar file"):
        read_radar(b'<VRTDataset rasterXSize="2" rasterYSize="2"></VRTDataset>')
    with pytest.raises(InputError, match="PVOL"):
        read_radar(build_odim(modify=lambda file: file["what"].attrs.update(object="PVOL")))


def test_one_registry_entry_adds_a_format(monkeypatch):
    content = b"WRAP" + build_mrms()
    with pytest.raises(InputError, match=r"not a radar file.*GeoTIFF.*WRAP"):
        read_radar(content)
    module = types.SimpleNamespace(read_wrapped=lambda data, hints: read_radar(data[4:], hints))
    monkeypatch.setitem(sys.modules, "sectorcast.readers.radar.wrapped", module)
    reader = registry.RadarReader("Wrapped", registry.Container((b"WRAP",)), "wrapped:read_wrapped")
    monkeypatch.setattr(registry, "READERS", (*registry.READERS, reader))
    np.testing.assert_array_equal(read_radar(content)[0].dbz, EXPECTED_DBZ)


def test_size_limits(monkeypatch):
    def enlarge_dataset(file):
        del file["dataset1/data1/data"]
        file.create_dataset("dataset1/data1/data", (10**5, 10**5), "u1", chunks=(10, 10))

    for content in (build_odim(modify=enlarge_dataset), build_mrms(side_pixels=50_000)):
        with pytest.raises(TooLargeError):
            read_radar(content)
    monkeypatch.setattr(radar, "_MAX_FILE_BYTES", 1000)
    with pytest.raises(TooLargeError):
        read_radar(gzip.compress(bytes(2000)))


def test_import_loads_no_radar_library():
    modules = "sectorcast.readers.radar, sectorcast.engine.weather.outlook, sectorcast.utils.memory_cache"
    check = f"import sys, {modules}; assert not {{'h5py', 'pyproj', 'cv2', 'redis', 'rasterio'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize(
    ("name", "time", "covered", "uncovered"),
    [
        ("opera/T_PAAH21_C_EUOC_20180824180000.hdf", "2018-08-24T18:00Z", (48.9, 2.4), (33, -5)),
        ("bom/66_20201031_050000.prcp-c10.nc", "2020-10-31T05:00Z", (-27.4, 153.1), None),
        ("201609281445_FINUTM.tif", "2016-09-28T14:45Z", (60.3, 25), (69, 12.5)),
        ("PrecipRate_00.00_20190610-000000.grib2", "2019-06-10T00:00Z", (42, -87.9), (22, -128)),
    ],
)
def test_real_agency_files(real_data, name, time, covered, uncovered):
    (frame,) = read_radar((real_data / "radar" / name).read_bytes())
    assert frame.time_s == datetime.fromisoformat(time).timestamp()
    assert 35 < np.nanmax(frame.dbz) <= 80
    for position, is_uncovered in ((covered, False), (uncovered, True)):
        if position:
            (pixel,) = find_cell_indices(frame.grid, *np.array(position, float)[:, None])
            assert pixel >= 0
            assert (frame.reflectivity.flat[pixel] == 255) == is_uncovered


def test_odim_with_cell_size_under_dataset_and_lower_left_corner():
    (expected,) = read_radar(build_odim())

    def move_grid(file):
        where = file["where"].attrs
        file.create_group("dataset1/where").attrs.update(xscale=where.pop("xscale"), yscale=where.pop("yscale"))
        del where["UL_lon"], where["UL_lat"]
        where["LL_lon"], where["LL_lat"] = Proj(LAEA)(-20_000, 20_000 * (1 - expected.grid.shape[0]), inverse=True)

    (frame,) = read_radar(build_odim(modify=move_grid))
    assert (frame.grid.west, frame.grid.north) == pytest.approx((-20_000, 20_000), abs=0.1)
