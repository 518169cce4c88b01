// The form that stores the user's files on the service.

import { buildAirspacePath, postFiles, putJson } from "../api.js";
import { NO_SELECTION, buildUrlHash } from "../settings.js";
import { STORED_PREFIX } from "../sources.js";
import { refreshSnapshot, store } from "../store.js";
import { createForm, createInlineLabel } from "../ui/controls.js";
import { createElement, setChildren } from "../ui/dom.js";
import { HOUR_MS, capitalizeText, formatCount, formatIso } from "../ui/format.js";

// A past flight without a `known_at` is dated this long before the first one is due, so that a replay has it.
const PAST_FLIGHTS_LEAD_MS = 24 * HOUR_MS;

const isInThePast = ({ parsedFlights }) => Date.parse(parsedFlights.last_due) < Date.now();

/** Return the lines that report the result. */
async function storeFlights(flights) {
  const knownAtMs = Date.parse(flights.parsedFlights.first_due) - PAST_FLIGHTS_LEAD_MS;
  const query = { ...flights.readOptions, known_at: isInThePast(flights) ? formatIso(knownAtMs) : undefined };
  const { stored, rejected, warnings } = await postFiles("flights", flights.flightFiles, query);
  return [
    `Stored ${formatCount(stored, "flight update")}`,
    rejected.length > 0 &&
      `Rejected ${formatCount(rejected.length, "update")}, such as ${rejected[0].id}: ${rejected[0].reason}`,
    ...warnings,
  ];
}

/** `getResults` returns {sectors, flights}, each null unless its files have been read. */
export function createStorageForm(getResults) {
  const nameInput = createElement("input", { type: "text", required: true, maxlength: 100, oninput: updateForm });
  const storeButton = createElement("button", { disabled: true });
  const status = createElement("div", { role: "status" });
  const getName = () => nameInput.value.trim();
  const addStatus = (text, selector = "p") =>
    text && status.append(createElement(selector, `${capitalizeText(text)}.`));

  function updateForm() {
    const { sectors, flights } = getResults();
    const replacesAirspace = sectors && store.airspaces.some(({ name }) => name === getName());
    nameInput.disabled = !sectors;
    storeButton.disabled = !sectors && !flights;
    storeButton.textContent = replacesAirspace ? "Store, replacing that airspace" : "Store";
  }

  function createOpenLink(source, flights) {
    const at = flights && isInThePast(flights) ? flights.parsedFlights.as_of : "";
    const href = buildUrlHash({ view: "network", source, at, sector: "", ...NO_SELECTION });
    return createElement("a", { href }, "Open the stored traffic");
  }

  async function storeFiles() {
    const { sectors, flights } = getResults();
    const name = sectors ? getName() : store.airspaces[0]?.name;
    storeButton.disabled = true;
    setChildren(status);
    try {
      if (sectors) {
        const summary = await putJson(buildAirspacePath(name), sectors.geojson);
        addStatus(`Stored ${formatCount(summary.sectors, "sector")} as ${name}`);
      }
      if (flights) (await storeFlights(flights)).forEach((line) => addStatus(line));
      if (name) status.append(createOpenLink(STORED_PREFIX + name, flights));
    } catch (error) {
      addStatus(error.message, "p.negative");
    }
    // This also lists the new airspace among the sources.
    await refreshSnapshot();
    updateForm();
  }

  const form = createForm(
    ".padded",
    storeFiles,
    createElement("p.note", "Stored sectors and flights are shared by every user, and build up history and scores."),
    createElement("div.row", createInlineLabel("Airspace name", nameInput), storeButton),
    status,
  );
  updateForm();
  return { element: form, updateForm };
}
