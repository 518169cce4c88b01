// The table of hotspots, each with a button that opens its proposals.

import { findWorstBin } from "../hotspots.js";
import { settings, updateSettings } from "../settings.js";
import { createElement } from "../ui/dom.js";
import { MINUTE_MS, formatDuration, formatIso, formatPercent, formatPeriod } from "../ui/format.js";
import { createProbabilityValue } from "../ui/scales.js";
import { createEmptyState } from "../ui/states.js";
import { createTable } from "../ui/table.js";
import { formatLocation } from "./regulation_list.js";

/** Return the settings that select `hotspot` in every view. */
function buildHotspotSettings(snapshot, hotspot) {
  if (!hotspot.sector) return { hotspot: hotspot.id };
  const time = formatIso(snapshot.getBinStartMs(findWorstBin(snapshot, hotspot)));
  return { hotspot: hotspot.id, sector: hotspot.sector, time };
}

/** An airport has no Sector view, so its hotspot always opens in the Solve view. */
const openHotspot = (snapshot, hotspot, view) =>
  updateSettings({ view: hotspot.sector ? view : "solve", ...buildHotspotSettings(snapshot, hotspot) });

export function createSolveButton(snapshot, hotspot) {
  const onclick = (event) => {
    event.stopPropagation();
    openHotspot(snapshot, hotspot, "solve");
  };
  return createElement("button", { onclick, "data-key": `solve ${hotspot.id}` }, "Solve");
}

/** A click on a row opens its hotspot in `view`. */
export function createHotspotTable(view) {
  let snapshot;

  function formatLeadTime({ start }) {
    const leadMs = Date.parse(start) - snapshot.asOfMs;
    return leadMs <= 0 ? "now" : formatDuration(leadMs / MINUTE_MS);
  }

  function renderEmpty() {
    if (!snapshot.sectors.some((sector) => sector.hasLimit))
      return createEmptyState(
        "No sector has a limit",
        "Give sectors a capacity_per_hour or a peak_occupancy to see hotspots.",
      );
    const hint = `No sector's chance of overload reaches ${formatPercent(+settings.alert)}.`;
    return createEmptyState("No hotspot in the next four hours", hint);
  }

  const isSolveView = view === "solve";
  const columns = [
    { label: "Location", className: "name", getValue: (hotspot) => formatLocation(hotspot.location) },
    { label: "Period", getValue: (hotspot) => formatPeriod(hotspot.start, hotspot.end) },
    !isSolveView && { label: "In", className: "number", getValue: formatLeadTime },
    {
      label: "Chance",
      className: "number",
      getValue: (hotspot) => hotspot.probability,
      renderValue: createProbabilityValue,
    },
    !isSolveView && { label: "", getValue: (hotspot) => createSolveButton(snapshot, hotspot) },
  ];
  const table = createTable(columns.filter(Boolean), {
    getRowKey: (hotspot) => hotspot.id,
    onSelect: (hotspot) => openHotspot(snapshot, hotspot, view),
    isSelected: (hotspot) => isSolveView && hotspot.id === settings.hotspot,
    renderEmpty,
  });

  function showSnapshot(newSnapshot) {
    snapshot = newSnapshot;
    table.showRows(snapshot.hotspots);
  }

  return { element: table.element, showSnapshot };
}
