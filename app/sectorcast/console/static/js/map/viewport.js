// Panning and zooming. d3-zoom handles mouse, wheel and touch input, and holds the transform from map units to pixels.

const PADDING_PX = 28;
const ZOOM_STEP = 1.4;
// Relative to the scale at which the bounds fit the canvas.
const MIN_ZOOM = 0.2;
const MAX_ZOOM = 200;
// A longer drag is a pan, and does not cause a click.
const MAX_CLICK_DISTANCE_PX = 4;
const WHEEL_NOTCH_PX = 100;

/** Return log2 of the zoom factor for a wheel event: ZOOM_STEP per notch, and at most one notch per event. */
const getWheelDelta = ({ deltaY }) => -Math.log2(ZOOM_STEP) * Math.max(-1, Math.min(deltaY / WHEEL_NOTCH_PX, 1));

/** `onChange` is called whenever the transform changes. */
export function createViewport(canvas, onChange) {
  const selection = d3.select(canvas);
  // By default d3-zoom would ignore a touchscreen that is connected after the page has loaded.
  const zoom = d3
    .zoom()
    .touchable(true)
    .clickDistance(MAX_CLICK_DISTANCE_PX)
    .wheelDelta(getWheelDelta)
    .on("zoom", onChange);
  // A click opens a sector, so a double click cannot also zoom.
  selection.call(zoom).on("dblclick.zoom", null);
  // At a zoom limit, d3-zoom leaves the event to the browser, which would scroll the page.
  canvas.addEventListener("wheel", (event) => event.preventDefault(), { passive: false });
  let bounds = null;
  // {width, height, fitScale} for which the transform was set, or null if it must be reset to fit `bounds`.
  let layout = null;

  const getCenter = () => d3.zoomTransform(canvas).invert([layout.width / 2, layout.height / 2]);

  /** Set the transform for a new canvas size, keeping the centre and the relative zoom. */
  function updateLayout(width, height) {
    const { left, right, top, bottom } = bounds;
    const [x, y] = layout ? getCenter() : [(left + right) / 2, (top + bottom) / 2];
    const relativeZoom = layout ? d3.zoomTransform(canvas).k / layout.fitScale : 1;
    const fitScale = Math.min((width - 2 * PADDING_PX) / (right - left), (height - 2 * PADDING_PX) / (bottom - top));
    layout = { width, height, fitScale };
    zoom.scaleExtent([MIN_ZOOM * fitScale, MAX_ZOOM * fitScale]);
    zoom.transform(
      selection,
      d3.zoomIdentity
        .translate(width / 2, height / 2)
        .scale(relativeZoom * fitScale)
        .translate(-x, -y),
    );
  }

  /**
   * Adapt the transform to the canvas size and return {width, height, center, scale}: the size in pixels, the centre in
   * map units and the pixels per map unit. Return null while there are no bounds or the canvas is not displayed.
   */
  function updateView() {
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!bounds || !width) return null;
    if (layout?.width !== width || layout.height !== height) updateLayout(width, height);
    return { width, height, center: getCenter(), scale: d3.zoomTransform(canvas).k };
  }

  /** `newBounds` is {left, right, top, bottom} in map units. */
  function fitBounds(newBounds = bounds) {
    bounds = newBounds;
    layout = null;
    updateView();
  }

  function panByPixels(rightPx, downPx) {
    const scale = d3.zoomTransform(canvas).k;
    zoom.translateBy(selection, -rightPx / scale, -downPx / scale);
  }

  return {
    updateView,
    fitBounds,
    panByPixels,
    zoomIn: () => zoom.scaleBy(selection, ZOOM_STEP),
    zoomOut: () => zoom.scaleBy(selection, 1 / ZOOM_STEP),
  };
}
