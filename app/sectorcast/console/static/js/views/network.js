// The Network view: the map at a selected time, the hotspots, the busiest sectors and the regulations.

import { isHotspotActive } from "../hotspots.js";
import { settings, updateSettings } from "../settings.js";
import { createButtonGroup, createCheckbox, createInlineLabel, setOptions } from "../ui/controls.js";
import { createElement, createPanel, setChildren } from "../ui/dom.js";
import { formatCount, formatIso, formatLevelBand, formatNumber, formatPercent, formatTime } from "../ui/format.js";
import { LOAD_THRESHOLDS, PROBABILITY_THRESHOLDS, computeTickStep, createLoadValue } from "../ui/scales.js";
import { createEmptyState } from "../ui/states.js";
import { createTable } from "../ui/table.js";
import { createHotspotTable } from "./hotspot_list.js";
import { createNetworkMap } from "./network_map.js";
import { createRegulationList } from "./regulation_list.js";
import { createTimeline } from "./timeline.js";

const MAX_BUSIEST_SECTORS = 30;
const ALERT_PROBABILITIES = [0.2, 0.3, 0.5, 0.7];
const METRIC_LABELS = { load: "Load", probability: "Chance of overload", entries: "Entries" };

const formatHundredths = (fraction) => formatNumber(100 * fraction);

/** Return the metrics by which the map can colour sectors, keyed like METRIC_LABELS. */
function buildMetrics(sectors) {
  const maxEntries = Math.max(...sectors.map(({ hourlyEntries }) => Math.max(...hourlyEntries.values)), 1);
  const entriesStep = Math.max(computeTickStep(maxEntries, 6), 1);
  return {
    load: {
      title: "Load, % of the limit",
      getValues: (sector) => sector.load,
      thresholds: LOAD_THRESHOLDS,
      formatValue: formatHundredths,
    },
    probability: {
      title: "Chance of overload, %",
      getValues: (sector) => sector.overloadProbability,
      thresholds: PROBABILITY_THRESHOLDS,
      formatValue: formatHundredths,
    },
    entries: {
      title: "Entries in the hour",
      getValues: (sector) => sector.hourlyEntries.values,
      thresholds: [1, 2, 3, 4, 5].map((multiple) => multiple * entriesStep),
      formatValue: formatNumber,
    },
  };
}

/** Return the band of all levels, then each band between consecutive sector floors and ceilings, highest first. */
function buildLevelBands(sectors) {
  const levels = new Set(sectors.flatMap((sector) => [sector.floor_fl, sector.ceiling_fl ?? Infinity]));
  const boundaries = [...levels].sort((a, b) => b - a);
  const bands =
    boundaries.length > 2
      ? boundaries.slice(1).map((floorFl, index) => ({ floorFl, ceilingFl: boundaries[index] }))
      : [];
  return [{ floorFl: 0, ceilingFl: Infinity }, ...bands];
}

export function createNetworkView() {
  let snapshot;
  let metrics;
  let levelBands;
  let metricButtons;
  const timeline = createTimeline(renderSelection);
  const map = createNetworkMap(timeline.showAirborneCounts, openSector);
  const levelSelect = createElement("select", { "aria-label": "Levels", onchange: renderSelection });
  const radarCheckbox = createCheckbox(renderSelection, true);
  const flightsCheckbox = createCheckbox(renderSelection, true);
  const alertSelect = createElement("select", { onchange: () => updateSettings({ alert: alertSelect.value }) });
  const metricButtonsContainer = createElement("span");
  const busiestTitle = createElement("span");
  const sectorCountNote = createElement("span.note");
  const hasAnyLimit = () => snapshot.sectors.some((sector) => sector.hasLimit);

  function openSector({ id }) {
    const time = formatIso(snapshot.getBinStartMs(timeline.getBin()));
    updateSettings({ view: "sector", sector: id, time, hotspot: "" });
  }

  const hotspotTable = createHotspotTable("sector");
  const buildCountColumn = (label, seriesName, hint) => ({
    label,
    hint,
    className: "number",
    getValue: (sector) => sector[seriesName],
    renderValue: ({ values, limits }) => [
      formatNumber(values[timeline.getBin()]),
      limits[timeline.getBin()] !== null &&
        createElement("span.muted", ` / ${formatNumber(limits[timeline.getBin()])}`),
    ],
  });
  const busiestTable = createTable(
    [
      { label: "Sector", className: "name", getValue: (sector) => sector.id },
      buildCountColumn("Entries", "hourlyEntries", "In the hour from this time, and the capacity"),
      buildCountColumn("Peak", "peak", "The most flights inside at once, and the limit"),
      {
        label: "Load",
        className: "number",
        getValue: (sector) => sector.load[timeline.getBin()],
        renderValue: createLoadValue,
      },
    ],
    { onSelect: openSector, renderEmpty: () => createEmptyState("No open sector at these levels") },
  );
  const regulationList = createRegulationList();

  function renderSelection() {
    const bin = timeline.getBin();
    const levelBand = levelBands[levelSelect.selectedIndex];
    const metric = metrics[metricButtons.value];
    const timeMs = snapshot.getBinStartMs(bin);
    const sectors = snapshot.sectors.filter(
      (sector) =>
        sector.isOpen[bin] &&
        sector.floor_fl < levelBand.ceilingFl &&
        (sector.ceiling_fl ?? Infinity) > levelBand.floorFl,
    );
    const activeHotspots = snapshot.hotspots.filter((hotspot) => hotspot.sector && isHotspotActive(hotspot, timeMs));
    map.showSelection({
      bin,
      levelBand,
      metric,
      sectors,
      hotspotSectorIds: new Set(activeHotspots.map((hotspot) => hotspot.sector)),
      isRadarVisible: radarCheckbox.checked,
      areFlightsVisible: flightsCheckbox.checked,
    });
    const getSortKey = (sector) => metric.getValues(sector)[bin] ?? -1;
    busiestTable.showRows(sectors.toSorted((a, b) => getSortKey(b) - getSortKey(a)).slice(0, MAX_BUSIEST_SECTORS));
    setChildren(busiestTitle, `Busiest at ${formatTime(timeMs)}`);
    setChildren(sectorCountNote, ` ${formatCount(sectors.length, snapshot.plan ? "open sector" : "sector")}`);
  }

  function showSnapshot(newSnapshot) {
    snapshot = newSnapshot;
    metrics = buildMetrics(snapshot.sectors);
    levelBands = buildLevelBands(snapshot.sectors);
    if (!metricButtons) {
      metricButtons = createButtonGroup(
        "Colour by",
        METRIC_LABELS,
        renderSelection,
        hasAnyLimit() ? "load" : "entries",
      );
      metricButtonsContainer.append(metricButtons);
    }
    const levelOptions = levelBands.map(({ floorFl, ceilingFl }, index) => [
      index,
      formatLevelBand(floorFl, ceilingFl),
    ]);
    setOptions(levelSelect, levelOptions);
    const alertOptions = [...new Set([...ALERT_PROBABILITIES, +settings.alert])]
      .sort()
      .map((probability) => [probability, formatPercent(probability)]);
    setOptions(alertSelect, alertOptions, +settings.alert);
    timeline.showSnapshot(snapshot);
    map.loadLayers(snapshot);
    hotspotTable.showSnapshot(snapshot);
    regulationList.showSnapshot(snapshot);
    renderSelection();
  }

  const controls = [
    metricButtonsContainer,
    levelSelect,
    createInlineLabel(radarCheckbox, "Radar"),
    createInlineLabel(flightsCheckbox, "Flights"),
  ];
  const sidePanels = [
    createPanel("Hotspots, by urgency", createInlineLabel("From", alertSelect), hotspotTable.element),
    createPanel(busiestTitle, null, busiestTable.element),
    createPanel("Regulations", null, regulationList.elements),
  ];
  sidePanels.forEach((panel) => panel.classList.add("flex-grow"));
  const element = createElement(
    "div.view.network",
    createPanel(["Network ", sectorCountNote], controls, map.element, timeline.element),
    createElement("div.column", sidePanels),
  );
  return { element, showSnapshot };
}
