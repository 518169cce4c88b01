// Decodes the frames of the `/nowcast` response and renders them as images.

import { getThemeColor } from "../theme.js";

// A cell has one byte for its coverage and one per threshold. An RGBA pixel has the same size, so offsets are shared.
const BYTES_PER_CELL = 4;
const OPACITY_BY_THRESHOLD = [0.5, 0.9, 1];

async function inflateBase64(base64) {
  const compressed = new Blob([Uint8Array.from(atob(base64), (character) => character.charCodeAt(0))]);
  const stream = compressed.stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** Return a Map from time in milliseconds to {isObserved, shares}. It is empty if `grid` is null. */
export async function decodeRadarFrames(grid) {
  const entries = (grid?.frames ?? []).map(async ({ time, observed, shares }) => [
    Date.parse(time),
    { isObserved: observed, shares: await inflateBase64(shares) },
  ]);
  return new Map(await Promise.all(entries));
}

/**
 * Composite one colour layer per dBZ threshold. A pixel's alpha increases with the share of the cell that reaches the
 * threshold, so the nowcast fades as its uncertainty grows.
 */
export function renderRadarImage({ rows, columns }, { shares }) {
  const image = new OffscreenCanvas(columns, rows);
  const layer = new OffscreenCanvas(columns, rows);
  const pixels = new ImageData(columns, rows);
  OPACITY_BY_THRESHOLD.forEach((opacity, thresholdIndex) => {
    const rgb = getThemeColor(`echo-${thresholdIndex}`).match(/\d+/g).map(Number);
    for (let offset = 0; offset < shares.length; offset += BYTES_PER_CELL) {
      pixels.data.set(rgb, offset);
      // The square root keeps a storm visible when it covers a small share of its cell.
      pixels.data[offset + 3] = opacity * Math.sqrt(255 * shares[offset + 1 + thresholdIndex]);
    }
    layer.getContext("2d").putImageData(pixels, 0, 0);
    image.getContext("2d").drawImage(layer, 0, 0);
  });
  return image;
}
