// A canvas map with a coastline layer, a tooltip, keyboard controls and zoom buttons.

import { getThemeColor } from "../theme.js";
import { createElement, setChildren } from "../ui/dom.js";
import { createProjection } from "./projection.js";
import { createRenderer } from "./renderer.js";
import { createViewport } from "./viewport.js";

const KEYBOARD_PAN_PX = 60;
const TOOLTIP_OFFSET_PX = 14;

const landPolygonsPromise = fetch("console/vendor/world-atlas/land-50m.json")
  .then((response) => response.json())
  .then((world) => topojson.feature(world, world.objects.land.geometries[0]).geometry.coordinates)
  // The map is still usable without coastlines.
  .catch(() => []);

const createZoomButton = (text, label, onclick) =>
  createElement("button", { "aria-label": label, title: label, onclick }, text);

/**
 * `drawLayers(renderer, coastLayer)` draws one frame. `findTarget(renderer, point)` returns {tooltip, onClick} for the
 * object at `point` (in map units), or a falsy value; `onClick` is optional.
 */
export function createMap(label, drawLayers, findTarget) {
  const canvas = createElement("canvas", {
    tabindex: 0,
    role: "img",
    "aria-label": `${label}. Arrow keys pan, plus and minus zoom.`,
    onkeydown: handleKeyDown,
    onclick: (event) => findEventTarget(event)?.onClick?.(),
    onpointermove: updateTooltip,
    onpointerdown: hideTooltip,
    onpointerleave: hideTooltip,
  });
  const viewport = createViewport(canvas, requestRedraw);
  const tooltip = createElement("div.tooltip", { hidden: true });
  const legends = createElement("div.legends");
  const badges = createElement("div.badges");
  const zoomButtons = createElement(
    "div.zoom",
    createZoomButton("+", "Zoom in", viewport.zoomIn),
    createZoomButton("−", "Zoom out", viewport.zoomOut),
    createZoomButton("All", "Show all", () => viewport.fitBounds()),
  );
  const element = createElement("div.map", canvas, badges, legends, zoomButtons, tooltip);
  const map = { element, legends, badges, projection: null, fitToLines, requestRedraw };
  const actionByKey = {
    ArrowLeft: () => viewport.panByPixels(-KEYBOARD_PAN_PX, 0),
    ArrowRight: () => viewport.panByPixels(KEYBOARD_PAN_PX, 0),
    ArrowUp: () => viewport.panByPixels(0, -KEYBOARD_PAN_PX),
    ArrowDown: () => viewport.panByPixels(0, KEYBOARD_PAN_PX),
    "+": viewport.zoomIn,
    "=": viewport.zoomIn,
    "-": viewport.zoomOut,
    0: viewport.fitBounds,
  };
  const coastLayer = createElement("canvas");
  let coastCacheKey = "";
  let landShapes = [];
  let renderer = null;
  let isRedrawPending = false;

  /** Centre the projection on `lines` (arrays of [lon, lat]) and zoom to fit them. */
  function fitToLines(lines) {
    const projection = createProjection(lines);
    map.projection = projection;
    landShapes = [];
    landPolygonsPromise.then((polygons) => {
      if (map.projection !== projection) return;
      landShapes = polygons.map((rings) => projection.projectShape(rings, { mayCrossAntimeridian: true }));
      requestRedraw();
    });
    viewport.fitBounds(projection.bounds);
  }

  function requestRedraw() {
    if (!isRedrawPending) requestAnimationFrame(drawMap);
    isRedrawPending = true;
  }

  function drawMap() {
    // After a resize, `updateView` changes the transform. The flag keeps that from requesting a second frame.
    isRedrawPending = true;
    const view = viewport.updateView();
    isRedrawPending = false;
    if (!view) return;
    // Coastlines are the slowest layer to draw, so they are cached until the view or the theme changes.
    const cacheKey = JSON.stringify([view, landShapes.length, devicePixelRatio, getThemeColor("sea")]);
    if (cacheKey !== coastCacheKey) createRenderer(coastLayer, view).drawSeaAndCoasts(landShapes);
    coastCacheKey = cacheKey;
    renderer = createRenderer(canvas, view);
    drawLayers(renderer, coastLayer);
  }

  function findEventTarget({ offsetX, offsetY }) {
    return renderer && findTarget(renderer, renderer.toMapUnits(offsetX, offsetY));
  }

  function hideTooltip() {
    tooltip.hidden = true;
  }

  function updateTooltip(event) {
    const isDragging = event.buttons !== 0;
    if (isDragging) return;
    const target = findEventTarget(event);
    tooltip.hidden = !target;
    canvas.style.cursor = target?.onClick ? "pointer" : "";
    if (!target) return;
    setChildren(tooltip, target.tooltip);
    const { offsetX: x, offsetY: y } = event;
    const fitsOnRight = x + TOOLTIP_OFFSET_PX + tooltip.offsetWidth <= canvas.clientWidth;
    tooltip.style.left = `${fitsOnRight ? x + TOOLTIP_OFFSET_PX : x - TOOLTIP_OFFSET_PX - tooltip.offsetWidth}px`;
    tooltip.style.top = `${Math.min(y + TOOLTIP_OFFSET_PX, canvas.clientHeight - tooltip.offsetHeight - 4)}px`;
  }

  function handleKeyDown(event) {
    if (!actionByKey[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actionByKey[event.key]();
  }

  new ResizeObserver(drawMap).observe(canvas);
  addEventListener("themechange", requestRedraw);
  return map;
}
