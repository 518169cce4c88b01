// A heat map of mean delay by city pair and hour of off-block.

import { createElement, createPanel, setChildren } from "../ui/dom.js";
import { HOUR_MS, formatCityPair, formatCount, formatNumber, formatTime } from "../ui/format.js";
import { createShadedValue } from "../ui/scales.js";
import { createTable } from "../ui/table.js";

export const DELAY_THRESHOLDS_MIN = [5, 15, 30, 45, 60];

const sumField = (flights, field) => flights.reduce((sum, flight) => sum + flight[field], 0);

function createCell(flights) {
  if (!flights) return "";
  const meanMin = sumField(flights, "mean_min") / flights.length;
  const delayedCount = formatNumber(sumField(flights, "p_delayed"), 1);
  const title = `${formatCount(flights.length, "flight")}, ${delayedCount} expected to be delayed`;
  return createElement("span", { title }, createShadedValue(meanMin, DELAY_THRESHOLDS_MIN, formatNumber(meanMin)));
}

/** `onSelect` receives the city pair of a clicked row, as text. */
export function createDelayGrid(onSelect) {
  const container = createElement("div.column.flex-grow.heatmap");

  function showFlights(flights, asOfMs) {
    // In hours since the epoch. All hours before the current one share a column.
    const earlierHour = Math.floor(asOfMs / HOUR_MS) - 1;
    const getHour = ({ eobt, takeoff }) => Math.max(Math.floor(Date.parse(eobt ?? takeoff.p50) / HOUR_MS), earlierHour);
    const buildHourColumn = (hour) => ({
      label: hour === earlierHour ? "Earlier" : formatTime(hour * HOUR_MS),
      className: "number",
      getValue: (row) => row.flightsByHour.get(hour),
      renderValue: createCell,
    });
    const hours = [...new Set(flights.map(getHour))].sort((a, b) => a - b);
    const rows = [...Map.groupBy(flights, formatCityPair)].map(([cityPair, pairFlights]) => ({
      cityPair,
      flightsByHour: Map.groupBy(pairFlights, getHour),
      totalDelayMin: sumField(pairFlights, "mean_min"),
    }));
    rows.sort((a, b) => b.totalDelayMin - a.totalDelayMin);
    const columns = [{ label: "City pair", getValue: (row) => row.cityPair }, ...hours.map(buildHourColumn)];
    const scrollTopPx = container.firstChild?.scrollTop ?? 0;
    setChildren(container, createTable(columns, { onSelect: (row) => onSelect(row.cityPair) }).showRows(rows));
    container.firstChild.scrollTop = scrollTopPx;
  }

  const footer = createElement(
    "footer",
    "Mean minutes by hour of off-block, the pairs with most delay first. Click one to filter the flights.",
  );
  return { element: createPanel("By city pair and hour", null, container, footer), showFlights };
}
