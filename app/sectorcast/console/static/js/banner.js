// The banner under the toolbar: one line for each reason to distrust the displayed forecast.

import { discardAppliedMeasures, getAppliedMeasures } from "./measures.js";
import { CURRENT_BIN } from "./series.js";
import { buildUrlHash, getSettingRemedy } from "./settings.js";
import { isLive, refreshSnapshot, store } from "./store.js";
import { createElement, setChildren } from "./ui/dom.js";
import { MINUTE_MS, capitalizeText, formatCount, formatDateTime, formatDuration } from "./ui/format.js";

const STALE_AFTER_MS = 3 * MINUTE_MS;
// Unusable stored flights have no index in the request, so a response reports them in this warning.
const SKIPPED_FLIGHTS_WARNING = /^(\d+) flights were left out, (.*)/s;

const hasTraffic = ({ occupancy }) =>
  occupancy.values.slice(0, CURRENT_BIN).some(Boolean) || occupancy.planned.some(Boolean);

const createLine = (title, text, action) =>
  createElement("p", createElement("b", title), createElement("span", capitalizeText(text)), action);

const createWarningLine = (title, text) =>
  createLine(title, text, createElement("a", { href: buildUrlHash({ view: "trust" }), "data-key": title }, "Details"));

/** Return a button that repeats the refresh or, if a setting caused `error`, corrects that setting. */
export function createRecoveryButton(error) {
  const [label, onclick] = getSettingRemedy(error) ?? ["Try again", () => refreshSnapshot()];
  return createElement("button", { onclick, "data-key": "retry" }, label);
}

function createStaleForecastLine({ snapshot, error, loadedAtMs }) {
  if (!error && !(isLive() && Date.now() - loadedAtMs > STALE_AFTER_MS)) return null;
  const text = `This is the forecast of ${formatDateTime(snapshot.asOfMs)} UTC. ${capitalizeText(error?.message ?? "")}`;
  return createLine("Stale", text, createRecoveryButton(error));
}

function createLeftOutLine({ flow }) {
  const rejected = flow.rejected.filter(({ input }) => input === "flights");
  const [, skippedCount = 0, skippedExample] =
    flow.warnings.map((warning) => SKIPPED_FLIGHTS_WARNING.exec(warning)).find(Boolean) ?? [];
  const count = rejected.length + Number(skippedCount);
  if (!count) return null;
  const example = skippedExample ?? `such as ${rejected[0].id}: ${rejected[0].reason}`;
  return createWarningLine(`${formatCount(count, "flight")} left out`, example);
}

function createNoTrafficLine({ inputs, sectors }) {
  if (!inputs.ages.flights.count) return createWarningLine("No flights", "None is due in these hours.");
  return (
    !sectors.some(hasTraffic) && createWarningLine("No traffic", "No flight crosses these sectors in these hours.")
  );
}

function createStaleInputLine({ inputs }) {
  const staleInputs = Object.entries(inputs.ages).filter(([, age]) => age.stale);
  const ageText = staleInputs.map(([name, age]) => `${name}, ${formatDuration(age.age_min)} old`).join("; ");
  return staleInputs.length > 0 && createWarningLine("Stale input", ageText);
}

function createLocalMeasuresLine() {
  const { regulations, updates, plan } = getAppliedMeasures();
  const parts = [
    regulations.length > 0 && formatCount(regulations.length, "regulation"),
    updates.length > 0 && formatCount(updates.length, "flight measure"),
    plan && "an opening schedule",
  ].filter(Boolean);
  if (!parts.length) return null;
  const onclick = () => {
    discardAppliedMeasures();
    refreshSnapshot();
  };
  const discardButton = createElement("button", { onclick, "data-key": "discard" }, "Discard");
  return createLine("What if", `Applied in this tab only: ${parts.join(", ")}.`, discardButton);
}

export function createBanner() {
  const element = createElement("div.banner", { role: "alert" });

  function updateBanner() {
    const { snapshot } = store;
    const lines = snapshot && [
      createStaleForecastLine(store),
      createLeftOutLine(snapshot),
      createNoTrafficLine(snapshot),
      createStaleInputLine(snapshot),
      createLocalMeasuresLine(),
    ];
    setChildren(element, lines);
    element.hidden = !element.firstChild;
  }

  return { element, updateBanner };
}
