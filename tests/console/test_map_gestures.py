"""Panning and zooming, measured on the canvas pixels of one square sector in open ocean."""

import pytest
from playwright.sync_api import expect

from support.builders import build_feature_collection, build_ring, build_sector

# Returns [left, top, right, bottom], in page coordinates, of the pixels that differ from the sea near the top left.
# The outermost pixels of the canvas are antialiased, so they are skipped.
MEASURE_SECTOR_SCRIPT = """async () => {
  await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
  const canvas = document.querySelector("canvas");
  const margin = 2;
  const context = canvas.getContext("2d");
  const image = context.getImageData(margin, margin, canvas.width - 2 * margin, canvas.height - 2 * margin);
  const pixels = new Uint32Array(image.data.buffer);
  const origin = canvas.getBoundingClientRect();
  let box = [Infinity, Infinity, -Infinity, -Infinity];
  pixels.forEach((pixel, index) => {
    if (pixel === pixels[0]) return;
    const x = origin.left + margin + (index % image.width);
    const y = origin.top + margin + Math.floor(index / image.width);
    box = [Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x + 1), Math.max(box[3], y + 1)];
  });
  return box;
}"""
ZOOM_STEP = 1.4
# Covers the outline's width and antialiasing, scaled by a zoom.
TOLERANCE_PX = 3


@pytest.fixture
def page(tab, api):
    """The Network view, zoomed out so that the sector has room to grow and move."""
    airspace = build_feature_collection(build_sector("SEA", build_ring(-21, -14, -20, -13)))
    api.put("/airspaces/ocean", json=airspace).raise_for_status()
    page = tab.open_console("source=stored:ocean&at=2026-08-19T09:00Z")
    expect(page.locator(".badges")).to_have_text("0 flights in the airNo radar for this time")
    for _ in range(3):
        page.get_by_role("button", name="Zoom out").click()
    yield page
    api.delete("/airspaces/ocean").raise_for_status()


def measure_sector(page):
    return page.evaluate(MEASURE_SECTOR_SCRIPT)


def get_center(box):
    left, top, right, bottom = box
    return (left + right) / 2, (top + bottom) / 2


def assert_transformed(page, box, factor=1, anchor=(0, 0), offset=(0, 0)):
    """Assert that the sector now fills `box`, scaled by `factor` about `anchor` and then moved by `offset`."""
    expected = [
        anchor[axis] + factor * (value - anchor[axis]) + offset[axis]
        for value, axis in zip(box, (0, 1, 0, 1), strict=True)
    ]
    assert measure_sector(page) == pytest.approx(expected, abs=TOLERANCE_PX)


def test_a_pinch_zooms_about_its_midpoint_and_a_tap_opens_the_sector(tab, page):
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True, "maxTouchPoints": 2})

    def send_touch(event_type, *points):
        touch_points = [{"id": index, "x": x, "y": y} for index, (x, y) in enumerate(points)]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})

    def send_pinch(midpoint, start_radius_px, end_radius_px):
        x, y = midpoint
        send_touch("touchStart", (x - start_radius_px, y), (x + start_radius_px, y))
        send_touch("touchMove", (x - end_radius_px, y), (x + end_radius_px, y))
        send_touch("touchEnd")

    box = measure_sector(page)
    center_x, center_y = get_center(box)
    midpoint = (center_x + 50, center_y - 30)
    send_pinch(midpoint, 40, 80)
    assert_transformed(page, box, 2, midpoint)
    send_pinch(midpoint, 120, 45)
    assert_transformed(page, box, 0.75, midpoint)
    assert page.evaluate("visualViewport.scale") == 1

    send_touch("touchStart", midpoint)
    send_touch("touchEnd")
    expect(tab.get_metric("Sector")).to_contain_text("SEA")


def test_the_mouse_pans_and_zooms_and_a_drag_is_not_a_click(tab, page):
    box = measure_sector(page)
    x, y = get_center(box)
    page.mouse.move(x, y)
    expect(page.locator(".tooltip")).to_contain_text("SEA")
    page.mouse.down()
    page.mouse.move(x + 70, y - 40, steps=3)
    page.mouse.up()
    expect(page.locator(".tooltip")).to_be_hidden()
    assert "view=sector" not in page.url
    assert_transformed(page, box, offset=(70, -40))

    box = measure_sector(page)
    page.mouse.move(x + 30, y)
    page.mouse.wheel(0, -100)
    assert_transformed(page, box, ZOOM_STEP, (x + 30, y))

    # A movement of a few pixels still counts as a click.
    page.mouse.down()
    page.mouse.move(x + 32, y)
    page.mouse.up()
    expect(tab.get_metric("Sector")).to_contain_text("SEA")


def test_keys_pan_zoom_and_reset_and_a_resize_keeps_the_view(page):
    canvas = page.locator("canvas")
    box = measure_sector(page)
    center = get_center(box)
    canvas.press("+")
    canvas.press("ArrowRight")
    assert_transformed(page, box, ZOOM_STEP, center, (-60, 0))

    # The height limits the fit, so a wider canvas only moves the centre. The side panel stays at its minimum width.
    page.set_viewport_size({"width": 1380, "height": 720})
    assert_transformed(page, box, ZOOM_STEP, center, (-60 + 50, 0))

    canvas.press("0")
    _, top, _, bottom = measure_sector(page)
    assert bottom - top == pytest.approx(canvas.bounding_box()["height"] - 2 * 28, abs=TOLERANCE_PX)
