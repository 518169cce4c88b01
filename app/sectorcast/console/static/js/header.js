// The toolbar: views, source, issue time and theme.

import { clearApiKey, getApiKey } from "./api_key.js";
import { NO_SELECTION, buildUrlHash, settings, updateSettings } from "./settings.js";
import { STORED_PREFIX, userFiles } from "./sources.js";
import { isLive, refreshSnapshot, store } from "./store.js";
import { isDarkTheme, toggleTheme } from "./theme.js";
import { createForm, createInlineLabel, setOptions } from "./ui/controls.js";
import { createElement } from "./ui/dom.js";
import { formatDateTime } from "./ui/format.js";

// The range of years that the service accepts.
const MIN_YEAR = 1971;
const MAX_YEAR = 2095;

/** Return `text` as an ISO time, or null unless it is a real date and time in the form "2026-08-19 09:00". */
function parseIssueTime(text) {
  const dateTime = text.trim().replace(/T|\s+/, " ").replace(/Z$/, "");
  const isoTime = `${dateTime.replace(" ", "T")}Z`;
  const year = Number(dateTime.slice(0, 4));
  // `Date.parse` turns 30 February into 2 March, which the round trip detects.
  const isValid = year >= MIN_YEAR && year <= MAX_YEAR && formatDateTime(Date.parse(isoTime)) === dateTime;
  return isValid ? isoTime : null;
}

function listSourceOptions() {
  const labelBySource = new Map([["demo", "Demo"]]);
  for (const { name } of store.airspaces) labelBySource.set(STORED_PREFIX + name, `Stored: ${name}`);
  if (userFiles.current || settings.source === "files") labelBySource.set("files", "Your files");
  // Otherwise the select would show another source, which could then not be chosen.
  if (!labelBySource.has(settings.source)) labelBySource.set(settings.source, settings.source || "Source");
  return [...labelBySource];
}

function signOut() {
  clearApiKey();
  location.reload();
}

function switchToLive() {
  if (settings.at) updateSettings({ at: "", ...NO_SELECTION });
  else refreshSnapshot();
}

export function createHeader(titleByView) {
  const links = Object.entries(titleByView).map(([view, title]) => createElement("a", { "data-view": view }, title));
  const sourceSelect = createElement("select", {
    "aria-label": "Source",
    onchange: () => updateSettings({ source: sourceSelect.value, at: "", sector: "", ...NO_SELECTION }),
  });
  const timeInput = createElement("input", {
    type: "text",
    "aria-label": "Issue time in UTC",
    oninput: () => timeInput.setCustomValidity(""),
  });
  const liveButton = createElement("button", { type: "button", onclick: switchToLive }, "Live");
  const simulatedTag = createElement("span.tag.warning", "Simulated data");
  const themeButton = createElement("button", { onclick: toggleTheme });
  const signOutButton = createElement("button", { onclick: signOut }, "Forget key");

  function submitIssueTime() {
    const at = parseIssueTime(timeInput.value);
    if (at) return updateSettings({ at, ...NO_SELECTION });
    timeInput.setCustomValidity(`Give a real UTC time from ${MIN_YEAR} to ${MAX_YEAR}, such as 2026-08-19 09:00`);
    timeInput.reportValidity();
  }

  function updateHeader() {
    for (const link of links) {
      link.href = buildUrlHash({ view: link.dataset.view });
      link.ariaCurrent = link.dataset.view === settings.view ? "page" : null;
    }
    setOptions(sourceSelect, listSourceOptions(), settings.source);
    if (document.activeElement !== timeInput && store.snapshot) {
      timeInput.value = formatDateTime(store.snapshot.asOfMs);
      timeInput.setCustomValidity("");
    }
    liveButton.ariaPressed = String(isLive());
    liveButton.disabled = settings.source === "files";
    simulatedTag.hidden = settings.source !== "demo" || settings.view === "files";
    themeButton.textContent = isDarkTheme() ? "Light" : "Dark";
    signOutButton.hidden = !getApiKey();
  }

  addEventListener("themechange", updateHeader);
  const logo = createElement("img", { src: "console/icon.svg", alt: "", width: 20, height: 20 });
  const toolbar = createElement(
    "header.toolbar",
    createElement("h1", logo, "Sectorcast"),
    createElement("nav", { "aria-label": "Views" }, links),
    simulatedTag,
    sourceSelect,
    createForm("", submitIssueTime, createInlineLabel(timeInput, "UTC"), liveButton),
    themeButton,
    signOutButton,
  );
  return { element: toolbar, updateHeader };
}
