// A bar chart with an optional uncertainty band, step line and limit line.

import { createElement, createSvgElement, createSwatch, setChildren } from "./dom.js";
import { formatNumber } from "./format.js";
import { computeTickStep } from "./scales.js";

const MARGIN_PX = { left: 40, right: 12, top: 10, bottom: 20 };

/**
 * `showData` takes an object in which each array except `legend` has one element per bin, null where there is no value:
 *
 * - `label`, `tickLabels`, `describeBin(bin)`: the accessible name, the x-axis labels and the text under the chart
 * - `bars`, `barClasses`: the bars' heights and CSS classes
 * - `bandLow`, `bandHigh`, `line`, `limits`, `minTickStep`: optional
 * - `currentBin`, `selectedBin`: optional indices; bins before `currentBin` are shaded as past
 * - `legend`: [label, colorName, shape] per entry; falsy entries are skipped
 */
export function createChart(onSelect) {
  const svg = createSvgElement("svg", {
    tabindex: 0,
    role: "img",
    class: onSelect && "selectable",
    onkeydown: handleKeyDown,
    onmouseleave: () => updateReadout(),
  });
  const legend = createElement("div.legend");
  const readout = createElement("div.readout", { "aria-live": "polite" });
  const plot = createElement("div.plot", svg);
  const element = createElement("div.chart", legend, plot, readout);
  let data = null;
  new ResizeObserver(() => drawChart()).observe(plot);

  function updateReadout(bin = data.selectedBin) {
    setChildren(readout, bin >= 0 && data.describeBin(bin));
  }

  function selectBin(bin) {
    data.selectedBin = bin;
    drawChart();
    onSelect?.(bin);
  }

  function handleKeyDown(event) {
    const lastBin = data.bars.length - 1;
    const activeBin = data.selectedBin ?? data.currentBin ?? 0;
    const binByKey = { ArrowLeft: activeBin - 1, ArrowRight: activeBin + 1, Home: 0, End: lastBin, Enter: activeBin };
    const bin = binByKey[event.key];
    if (bin === undefined) return;
    event.preventDefault();
    selectBin(Math.max(0, Math.min(bin, lastBin)));
  }

  function drawChart() {
    const { clientWidth: width, clientHeight: height } = plot;
    if (!data || !width) return;
    const { bars, barClasses, tickLabels, bandLow = [], bandHigh = [], line = [], limits = [], currentBin } = data;
    const paddedMax = Math.max(...bars, ...bandHigh, ...line, ...limits) * 1.04 || 1;
    const tickStep = Math.max(computeTickStep(paddedMax, height > 220 ? 8 : 5), data.minTickStep ?? 1);
    const axisMax = Math.ceil(paddedMax / tickStep) * tickStep;
    const binWidth = (width - MARGIN_PX.left - MARGIN_PX.right) / bars.length;
    const toX = (bin) => MARGIN_PX.left + bin * binWidth;
    const toY = (value) => MARGIN_PX.top + (1 - value / axisMax) * (height - MARGIN_PX.top - MARGIN_PX.bottom);
    const createRect = (className, startBin, binCount, low, high, attributes) =>
      createSvgElement("rect", {
        class: className,
        x: toX(startBin),
        width: binCount * binWidth,
        y: toY(high),
        height: toY(low) - toY(high),
        ...attributes,
      });
    const createHorizontalLine = (className, value) =>
      createSvgElement("line", { class: className, x1: toX(0), x2: toX(bars.length), y1: toY(value), y2: toY(value) });
    const createText = (x, y, anchor, text) => createSvgElement("text", { x, y, "text-anchor": anchor }, text);
    const createGridLine = (value) => [
      createHorizontalLine("grid", value),
      createText(toX(0) - 7, toY(value) + 4, "end", formatNumber(value, tickStep < 1 ? 1 : 0)),
    ];
    const createHitArea = (bin) =>
      createRect(bin === data.selectedBin ? "bin selected" : "bin", bin, 1, 0, axisMax, {
        onclick: () => selectBin(bin),
        onmouseenter: () => updateReadout(bin),
      });
    const tickValues = Array.from({ length: Math.round(axisMax / tickStep) + 1 }, (_, index) => index * tickStep);
    const buildStep = (value, bin, values) =>
      value === null ? "" : `${Number.isFinite(values[bin - 1]) ? "L" : "M"}${toX(bin)},${toY(value)}h${binWidth}`;
    const buildStepPath = (values) => values.map(buildStep).join("");
    const nowX = toX(currentBin);
    setChildren(
      svg,
      currentBin > 0 && createRect("past", 0, currentBin, 0, axisMax),
      tickValues.map(createGridLine),
      tickLabels.map((label, bin) => label && createText(toX(bin + 0.5), height - 5, "middle", label)),
      bandHigh.map((value, bin) => value !== null && createRect("band", bin, 1, bandLow[bin], value)),
      bars.map((value, bin) => value !== null && createRect(barClasses[bin], bin + 0.19, 0.62, 0, value)),
      createSvgElement("path", { class: "step", d: buildStepPath(line) }),
      limits.some(Number.isFinite) && createSvgElement("path", { class: "limit", d: buildStepPath(limits) }),
      currentBin > 0 && createSvgElement("line", { class: "now", x1: nowX, x2: nowX, y1: toY(0), y2: toY(axisMax) }),
      currentBin > 0 && createText(nowX - 5, toY(axisMax) + 12, "end", "now"),
      bars.map((_, bin) => createHitArea(bin)),
    );
    updateReadout();
  }

  function showData(newData) {
    data = newData;
    svg.ariaLabel = `${data.label}. The arrow keys move from bar to bar.`;
    const legendItems = data.legend
      .filter(Boolean)
      .map(([label, colorName, shape]) => createElement("span", createSwatch(colorName, shape), label));
    setChildren(legend, legendItems);
    drawChart();
  }

  return { element, showData };
}
