// The What-if view. A trial regulation is sent inline with one forecast, and persists only if the user applies it.

import { getLocationId } from "../hotspots.js";
import {
  applyMeasures,
  canWithdrawRegulation,
  getApplyNote,
  usesServerMeasures,
  withdrawRegulation,
} from "../measures.js";
import { BINS_PER_HOUR, CURRENT_BIN, findMaxBin } from "../series.js";
import { settings } from "../settings.js";
import { refreshSnapshot } from "../store.js";
import { createField, createForm, createRateInput, setOptions } from "../ui/controls.js";
import { createElement, createPanel, setChildren } from "../ui/dom.js";
import { capitalizeText } from "../ui/format.js";
import { createEmptyState, loadContent } from "../ui/states.js";
import { createPeriodFields } from "./period_fields.js";
import { createRegulationList, formatLocation } from "./regulation_list.js";
import { chooseSector, createUnknownSectorState } from "./sector.js";
import { createComparison, runTrial } from "./what_if_result.js";

const LOCATION_TYPES = [
  ["sector", "A sector"],
  ["arrivals", "An airport's arrivals"],
  ["departures", "An airport's departures"],
];

const createInitialState = () =>
  createEmptyState("Nothing tried yet", "Choose a location, a period and a rate, then press Try.");

export function createWhatIfView() {
  let snapshot;
  // The regulation that Apply would use. It is null unless it has been tried and the form is unchanged since.
  let trialRegulation = null;
  let formEditCount = 0;
  // The scope and selection for which the form's defaults were set.
  let defaultsKey;
  const typeSelect = setOptions(createElement("select", { onchange: showLocationField }), LOCATION_TYPES);
  const sectorSelect = createElement("select", {
    required: true,
    onchange: () => setFormDefaults(snapshot.sectorById.get(sectorSelect.value)),
  });
  const airportInput = createElement("input", {
    type: "text",
    required: true,
    maxlength: 4,
    placeholder: "ICAO or IATA code",
  });
  const periodFields = createPeriodFields();
  const rateInput = createRateInput();
  const applyButton = createElement("button", { type: "button", disabled: true, onclick: applyTrial }, "Apply");
  const applyNote = createElement("p.note");
  const statusLine = createElement("p", { role: "status" });
  let resultContainer = null;
  const regulationList = createRegulationList({ label: "", className: "number", getValue: createWithdrawButton });

  function createWithdrawButton({ regulation }) {
    if (!canWithdrawRegulation(regulation)) return "";
    const onclick = () => runRegulationAction(withdrawRegulation, regulation, "is withdrawn");
    return createElement("button", { onclick, "aria-label": `Withdraw ${regulation.id}`, title: "Withdraw" }, "×");
  }

  function showLocationField() {
    const isSector = typeSelect.value === "sector";
    sectorSelect.parentNode.hidden = !isSector;
    sectorSelect.disabled = !isSector;
    airportInput.parentNode.hidden = isSector;
    airportInput.disabled = isSector;
  }

  /**
   * Propose the sector's capacity (without one, 80% of its peak demand) for the period of `hotspot`, or else for two
   * hours around its busiest hour.
   */
  function setFormDefaults({ id, hourlyEntries: { values, limits } }, hotspot) {
    const busiestBin = findMaxBin(values);
    const startBin = Math.max(busiestBin - BINS_PER_HOUR / 2, CURRENT_BIN + 1);
    const period = {
      start: snapshot.getBinStartMs(startBin),
      end: snapshot.getBinStartMs(startBin + 2 * BINS_PER_HOUR),
    };
    const limit = limits[hotspot ? snapshot.findBin(hotspot.start) : busiestBin];
    sectorSelect.value = id;
    periodFields.showPeriod(snapshot, hotspot ?? period);
    rateInput.value = Math.round(limit ?? 0.8 * values[busiestBin]);
  }

  function resetForm() {
    const sector = chooseSector(snapshot);
    const hotspot = snapshot.hotspots.find(({ id }) => id === settings.hotspot);
    setFormDefaults(sector ?? snapshot.sectors[0], hotspot);
    if (!sector) sectorSelect.value = "";
    typeSelect.value = hotspot?.movement ?? "sector";
    if (hotspot?.airport) {
      airportInput.value = hotspot.airport;
      rateInput.value = snapshot.airportById.get(getLocationId(hotspot)).capacity_per_hour;
    }
    showLocationField();
    invalidateTrial();
    setChildren(statusLine);
    // A new container, so that a trial that is still loading cannot appear in it.
    resultContainer = createElement("div.column", sector ? createInitialState() : createUnknownSectorState());
    setChildren(element, sidebar, resultContainer);
  }

  function setTrialRegulation(regulation) {
    trialRegulation = regulation;
    applyButton.disabled = !regulation;
  }

  function invalidateTrial() {
    formEditCount += 1;
    setTrialRegulation(null);
  }

  function submitTrial() {
    const location =
      typeSelect.value === "sector"
        ? { airspace: snapshot.request.airspace, sector: sectorSelect.value }
        : { [typeSelect.value]: airportInput.value.trim().toUpperCase() };
    const periods = [{ ...periodFields.getPeriod(), rate_per_hour: +rateInput.value }];
    const editCountAtSubmit = formEditCount;
    setTrialRegulation(null);
    setChildren(statusLine);
    const renderTrial = (trial) => {
      if (editCountAtSubmit === formEditCount) setTrialRegulation(trial.regulation);
      return createComparison(trial);
    };
    loadContent(resultContainer, () => runTrial(snapshot, location, periods), renderTrial, "This rate cannot be tried");
  }

  /** Call `action(regulation)`, report the result in the status line, and return whether it succeeded. */
  async function runRegulationAction(action, regulation, successText) {
    try {
      await action(regulation);
    } catch (error) {
      setChildren(statusLine, createElement("span.negative", capitalizeText(error.message)));
      return false;
    }
    setChildren(statusLine, `The rate on ${formatLocation(regulation.location)} ${successText}.`);
    refreshSnapshot();
    return true;
  }

  async function applyRegulation(regulation) {
    if (Date.parse(regulation.periods[0].end) <= snapshot.asOfMs) throw new Error("This period has already ended.");
    await applyMeasures(snapshot, { regulations: [regulation] });
  }

  async function applyTrial() {
    const regulation = trialRegulation;
    const editCountAtApply = formEditCount;
    setTrialRegulation(null);
    const successText = usesServerMeasures() ? "is stored" : "now holds in this tab";
    const isApplied = await runRegulationAction(applyRegulation, regulation, successText);
    if (!isApplied && editCountAtApply === formEditCount) setTrialRegulation(regulation);
  }

  function showSnapshot(newSnapshot) {
    snapshot = newSnapshot;
    const sectorOptions = snapshot.sectors.map(({ id }) => [id, id]);
    const previousKey = defaultsKey;
    defaultsKey = JSON.stringify([snapshot.scope, settings.sector, settings.hotspot]);
    if (!previousKey) setOptions(sectorSelect, sectorOptions);
    if (defaultsKey === previousKey) periodFields.showPeriod(snapshot);
    else resetForm();
    setChildren(applyNote, getApplyNote(), " It replaces an earlier rate with the same location and start.");
    regulationList.showSnapshot(snapshot);
  }

  const form = createForm(
    ".padded",
    submitTrial,
    createField("Regulate", typeSelect),
    createField("Sector", sectorSelect),
    createField("Airport", airportInput),
    periodFields.element,
    createField("Flights per hour (0 stops them)", rateInput),
    createElement("div.row", createElement("button.primary", "Try"), applyButton),
    applyNote,
    statusLine,
  );
  form.addEventListener("input", invalidateTrial);
  const sidebar = createElement(
    "div.column",
    createPanel("Trial rate", null, form),
    createElement("div.column.flex-grow", createPanel("Regulations", null, regulationList.elements)),
  );
  const element = createElement("div.view.what-if");
  return { element, showSnapshot };
}
