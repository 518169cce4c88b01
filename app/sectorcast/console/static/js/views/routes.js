// The Routes view: a city pair's route clusters, the accuracy of their forecast, and the effect of trial unit rates.

import { postJson } from "../api.js";
import { createButtonGroup, createForm, createInlineLabel, createNumberInput, setOptions } from "../ui/controls.js";
import { createElement, createPanel, createSwatch, setChildren } from "../ui/dom.js";
import { formatCityPair, formatCount, formatInteger, formatNumber, formatPercent } from "../ui/format.js";
import { createEmptyState, loadContent } from "../ui/states.js";
import { createTable } from "../ui/table.js";
import { ROUTE_METRICS, createRouteMap } from "./route_map.js";
import { createAirlineShares, createArrivalShares, createShareBars } from "./route_shares.js";

const ROUTE_COLOR_COUNT = 6;
const MIN_OTHER_SHARE = 0.005;

const buildNumberColumn = (label, field, renderValue = formatInteger) => ({
  label,
  className: "number",
  getValue: (route) => route[field],
  renderValue,
});

const buildClusterColumns = (hasTrialRates) => [
  {
    label: "Route",
    hint: "Left or right of the direct way, in NM",
    getValue: (route) => route.name,
    renderValue: (name, route) => [createSwatch(route.colorName), name],
  },
  buildNumberColumn("Flights", "flights"),
  buildNumberColumn("Length, NM", "length_nm"),
  buildNumberColumn("Charges, EUR", "current_charges_eur"),
  ...(hasTrialRates ? [buildNumberColumn("At trial rates", "charges_eur")] : []),
  buildNumberColumn("Time, min", "duration_min"),
  buildNumberColumn("Regulated", "regulated_share", formatPercent),
];

/**
 * Add `colorName`, `name` (the id without the city pair) and `current_charges_eur`, which is from `currentRoutes`: the
 * same routes without trial rates. Drop "Other", which has no id, if it is unused.
 */
function labelRoutes(routes, currentRoutes) {
  const isRelevant = (route) =>
    route.id || route.flights || route.next_share >= MIN_OTHER_SHARE || route.predicted_share >= MIN_OTHER_SHARE;
  return routes.filter(isRelevant).map((route, index) => ({
    ...route,
    current_charges_eur: currentRoutes.find(({ id }) => id === route.id)?.charges_eur,
    name: route.id?.split("-").at(-1) ?? "Other",
    colorName: route.id ? `route-${index % ROUTE_COLOR_COUNT}` : "route-other",
  }));
}

function createHoldoutComparison({ routes, flights, held_out }) {
  if (!held_out) return createEmptyState("Too few flights to check the forecast");
  const buildRow = (label, field) => {
    const totalVariation = routes.reduce((sum, route) => sum + Math.abs(route[field] - route.actual_share), 0) / 2;
    return [label, (route) => route[field], `${formatPercent(totalVariation)} off`];
  };
  const rows = [
    ["Flown", (route) => route.actual_share, ""],
    buildRow("Predicted", "predicted_share"),
    buildRow("Earlier shares", "earlier_share"),
  ];
  const earlierCount = flights.length - held_out;
  const note = `The last ${formatCount(held_out, "flight")}, predicted from the ${earlierCount} before them.`;
  return [createShareBars(routes, rows), createElement("footer", note)];
}

function createTrialComparison({ routes, zones }, trialRateByZone) {
  if (!zones.length)
    return createEmptyState("No charging zones", "Store them with PUT /charging-zones and PUT /unit-rates.");
  const rows = [["Rates in force", (route) => route.next_share]];
  if (trialRateByZone.size) rows.push(["Trial rates", (route) => route.trial_share]);
  const rateText = [...trialRateByZone].map(([zoneId, eur]) => `${zoneId} at €${formatNumber(eur, 2)}`).join(", ");
  const suffix = rateText && `, with ${rateText}`;
  const note = `The forecast for the same timetable in the next 24 hours${suffix}. Nothing is stored.`;
  return [createShareBars(routes, rows), createElement("footer", note)];
}

export function createRoutesView() {
  let snapshot;
  let analysis;
  // {adep, ades}. While it is undefined, the service analyses the busiest pair.
  let selectedPair;
  const trialRateByZone = new Map();
  const map = createRouteMap();
  const pairSelect = createElement("select", { "aria-label": "City pair", onchange: selectPair });
  const zoneSelect = createElement("select", { onchange: updateRateInput });
  const rateInput = createNumberInput({ max: 100000 });
  const resetButton = createElement("button", { type: "button", onclick: resetRates }, "Reset");
  const rateForm = createForm(
    ".row",
    submitTrialRate,
    createInlineLabel("Zone", zoneSelect),
    createInlineLabel("EUR", rateInput),
    createElement("button.primary", "Try"),
    resetButton,
  );
  const clusterContainer = createElement("div.column");
  const trialTag = createElement("span.tag.warning", "Charges at trial rates");
  const airlineContainer = createElement("div");
  const arrivalContainer = createElement("div");
  const holdoutContainer = createElement("div");
  const trialContainer = createElement("div");
  const metricLabels = Object.fromEntries(Object.entries(ROUTE_METRICS).map(([name, { label }]) => [name, label]));
  const content = createElement(
    "div.view.routes",
    createPanel(
      "Routes",
      [trialTag, pairSelect, createButtonGroup("Colour by", metricLabels, map.setColorMetric)],
      map.element,
    ),
    createElement(
      "div.column.scrollable",
      createPanel("Clusters", null, clusterContainer),
      createElement(
        "div.two-columns",
        createPanel("By airline", null, airlineContainer),
        createPanel("By arrival hour, UTC", null, arrivalContainer),
      ),
      createPanel("Predicted against actual", null, holdoutContainer),
      createPanel("Change a unit rate", rateForm, trialContainer),
    ),
  );
  const element = createElement("div.full-height");

  // The selected pair is listed even if it is not among the busiest at this time.
  const listPairs = () => [
    ...new Map([...analysis.pairs, analysis.pair].map((pair) => [formatCityPair(pair), pair])).values(),
  ];

  function selectPair() {
    const { adep, ades } = listPairs().find((pair) => formatCityPair(pair) === pairSelect.value);
    selectedPair = { adep, ades };
    loadAnalysis();
  }

  function updateRateInput() {
    const zone = analysis.zones.find(({ outline }) => outline.id === zoneSelect.value);
    rateInput.value = trialRateByZone.get(zoneSelect.value) ?? zone?.unit_rate_eur ?? "";
  }

  function submitTrialRate() {
    trialRateByZone.set(zoneSelect.value, +rateInput.value);
    loadAnalysis();
  }

  function resetRates() {
    trialRateByZone.clear();
    updateRateInput();
    loadAnalysis();
  }

  function updateRateForm() {
    // Zones crossed by the fewest routes come first, as their rates differentiate the routes most.
    const crossedZones = analysis.zones.filter((zone) => zone.routes > 0).sort((a, b) => a.routes - b.routes);
    const zoneOptions = crossedZones.map(({ outline }) => [outline.id, outline.id]);
    const previousZoneId = zoneSelect.value;
    setOptions(zoneSelect, zoneOptions);
    if (zoneSelect.value !== previousZoneId) updateRateInput();
    rateForm.hidden = !crossedZones.length;
    resetButton.disabled = !trialRateByZone.size;
  }

  function selectBusiestPair() {
    selectedPair = undefined;
    loadAnalysis();
  }

  function createNoRoutesState() {
    const hint = "Routes are learned from earlier flights that have two airports and a route or a track.";
    if (!selectedPair) return createEmptyState("No flight shows its route yet", hint);
    const button = createElement("button", { onclick: selectBusiestPair }, "Show the busiest pair");
    return createEmptyState(`No route is known for ${formatCityPair(selectedPair)} at this time`, hint, button);
  }

  function renderAnalysis([currentResponse, response = currentResponse]) {
    if (!response.pair) return createNoRoutesState();
    analysis = { ...response, routes: labelRoutes(response.routes, currentResponse.routes) };
    selectedPair = { adep: response.pair.adep, ades: response.pair.ades };
    const pairOptions = listPairs().map((pair) => [formatCityPair(pair), `${formatCityPair(pair)} (${pair.flights})`]);
    setOptions(pairSelect, pairOptions, formatCityPair(selectedPair));
    updateRateForm();
    map.showAnalysis(analysis, trialRateByZone, snapshot.isSimulated);
    trialTag.hidden = !trialRateByZone.size;
    setChildren(clusterContainer, createTable(buildClusterColumns(trialRateByZone.size > 0)).showRows(analysis.routes));
    setChildren(airlineContainer, createAirlineShares(analysis));
    setChildren(arrivalContainer, createArrivalShares(analysis));
    setChildren(holdoutContainer, createHoldoutComparison(analysis));
    setChildren(trialContainer, createTrialComparison(analysis, trialRateByZone));
    return content;
  }

  function loadAnalysis() {
    const request = { ...snapshot.request, ...selectedPair };
    const requests = [request];
    if (trialRateByZone.size) requests.push({ ...request, unit_rates: Object.fromEntries(trialRateByZone) });
    loadContent(element, () => Promise.all(requests.map((body) => postJson("route-analysis", body))), renderAnalysis);
  }

  function showSnapshot(newSnapshot) {
    snapshot = newSnapshot;
    loadAnalysis();
  }

  return { element, showSnapshot };
}
