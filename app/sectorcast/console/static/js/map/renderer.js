// Draws one frame of a map, and hit-tests its shapes. Shapes and points are in map units; line widths, markers and
// labels are in CSS pixels. A shape is {path, left, right, top, bottom}.

import { getThemeColor } from "../theme.js";

const LABEL_HEIGHT_PX = 15;
const MAX_LABEL_LENGTH = 24;
const SAMPLES_PER_AXIS = 14;

export function createRenderer(canvas, { width, height, center: [centerX, centerY], scale }) {
  const pixelRatio = devicePixelRatio;
  const size = { width: Math.round(width * pixelRatio), height: Math.round(height * pixelRatio) };
  // Assigning a size reallocates the bitmap, even if the size is unchanged.
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const context = canvas.getContext("2d");
  context.reset();
  Object.assign(context, { lineJoin: "round", textAlign: "center", textBaseline: "middle" });
  context.font = "600 11px Inter, system-ui, sans-serif";

  const toPixels = ([x, y]) => [(x - centerX) * scale + width / 2, (y - centerY) * scale + height / 2];
  const toMapUnits = (x, y) => [(x - width / 2) / scale + centerX, (y - height / 2) / scale + centerY];
  const [left, top] = toMapUnits(0, 0);
  const [right, bottom] = toMapUnits(width, height);
  const isVisible = (box) => box.left < right && box.right > left && box.top < bottom && box.bottom > top;
  const setPixelTransform = () => context.setTransform(pixelRatio, 0, 0, pixelRatio, 0, 0);
  const deviceScale = pixelRatio * scale;
  const setMapTransform = () =>
    context.setTransform(deviceScale, 0, 0, deviceScale, -left * deviceScale, -top * deviceScale);
  const drawnLabels = [];

  function fillShape(shape, color) {
    if (!isVisible(shape)) return;
    setMapTransform();
    Object.assign(context, { fillStyle: color, globalAlpha: 1 });
    context.fill(shape.path, "evenodd");
  }

  function strokeShape(shape, color, widthPx, opacity = 1) {
    if (!isVisible(shape)) return;
    setMapTransform();
    Object.assign(context, { strokeStyle: color, lineWidth: widthPx / scale, globalAlpha: opacity });
    context.stroke(shape.path);
  }

  function drawImage(image, box) {
    setMapTransform();
    context.globalAlpha = 1;
    context.drawImage(image, box.left, box.top, box.right - box.left, box.bottom - box.top);
  }

  /** `layer` is another canvas of the same size. */
  function drawLayer(layer) {
    context.resetTransform();
    context.globalAlpha = 1;
    context.drawImage(layer, 0, 0);
  }

  /** `vertices` are [right, down] offsets from `point`, in pixels. */
  function drawMarker(point, vertices, color, hasHalo) {
    const [x, y] = toPixels(point);
    if (x < 0 || x > width || y < 0 || y > height) return;
    setPixelTransform();
    Object.assign(context, { fillStyle: color, globalAlpha: 1 });
    context.beginPath();
    vertices.forEach(([rightPx, downPx]) => context.lineTo(x + rightPx, y + downPx));
    context.closePath();
    if (hasHalo) {
      Object.assign(context, { strokeStyle: getThemeColor("panel"), lineWidth: 1 });
      context.stroke();
    }
    context.fill();
  }

  /** Draw the label `lineOffset` lines below `point`. Return false, and skip it, if it would overlap another. */
  function drawLabel(fullText, point, { color = getThemeColor("text"), lineOffset = 0 } = {}) {
    const text = fullText.length > MAX_LABEL_LENGTH ? `${fullText.slice(0, MAX_LABEL_LENGTH - 1)}…` : fullText;
    const [x, pointY] = toPixels(point);
    const y = pointY + lineOffset * (LABEL_HEIGHT_PX + 1);
    const halfWidth = context.measureText(text).width / 2 + 3;
    const overlapsLabel = (other) =>
      Math.abs(other.x - x) < other.halfWidth + halfWidth && Math.abs(other.y - y) < LABEL_HEIGHT_PX;
    if (drawnLabels.some(overlapsLabel)) return false;
    drawnLabels.push({ x, y, halfWidth });
    setPixelTransform();
    Object.assign(context, { strokeStyle: getThemeColor("panel"), lineWidth: 3, globalAlpha: 0.8 });
    context.strokeText(text, x, y);
    Object.assign(context, { fillStyle: color, globalAlpha: 1 });
    context.fillText(text, x, y);
    return true;
  }

  /** The sea colour is translucent, so that sea and land can be distinguished on top of filled shapes. */
  function drawSeaAndCoasts(landShapes) {
    const visibleLand = landShapes.filter(isVisible);
    const seaPath = new Path2D();
    seaPath.rect(left, top, right - left, bottom - top);
    visibleLand.forEach((shape) => seaPath.addPath(shape.path));
    fillShape({ path: seaPath, left, top, right, bottom }, getThemeColor("sea"));
    visibleLand.forEach((shape) => strokeShape(shape, getThemeColor("coast"), 0.9));
  }

  function containsPoint(shape, [x, y]) {
    if (x < shape.left || x > shape.right || y < shape.top || y > shape.bottom) return false;
    context.resetTransform();
    return context.isPointInPath(shape.path, x, y, "evenodd");
  }

  function isNearPath(shape, [x, y], tolerancePx) {
    context.resetTransform();
    context.lineWidth = (2 * tolerancePx) / scale;
    return context.isPointInStroke(shape.path, x, y);
  }

  /** Estimate the centroid of the visible part of `shape` by sampling a grid. Return null if under 3 samples hit it. */
  function findVisibleCentroid(shape) {
    const fractions = Array.from({ length: SAMPLES_PER_AXIS }, (_, index) => (index + 0.5) / SAMPLES_PER_AXIS);
    const samples = fractions.flatMap((x) => fractions.map((y) => toMapUnits(x * width, y * height)));
    const hits = samples.filter((point) => containsPoint(shape, point));
    const computeMean = (axis) => hits.reduce((sum, point) => sum + point[axis], 0) / hits.length;
    return hits.length >= 3 ? [computeMean(0), computeMean(1)] : null;
  }

  return {
    scale,
    toMapUnits,
    isVisible,
    fillShape,
    strokeShape,
    drawImage,
    drawLayer,
    drawMarker,
    drawLabel,
    drawSeaAndCoasts,
    containsPoint,
    isNearPath,
    findVisibleCentroid,
  };
}
