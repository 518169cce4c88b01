// Entry point. Builds the page, and renders the current view when the settings or the store change.

import { createBanner, createRecoveryButton } from "./banner.js";
import { setEventSubscription } from "./events.js";
import { createHeader } from "./header.js";
import { addSettingsListener, buildUrlHash, settings } from "./settings.js";
import { STORED_PREFIX } from "./sources.js";
import { addStoreListener, isLive, refreshSnapshot, store } from "./store.js";
import { createElement, setChildren } from "./ui/dom.js";
import { MINUTE_MS } from "./ui/format.js";
import { createErrorState, createLoadingState } from "./ui/states.js";
import { createDelaysView } from "./views/delays.js";
import { createFilesView } from "./views/files.js";
import { createNetworkView } from "./views/network.js";
import { createRoutesView } from "./views/routes.js";
import { createSectorView } from "./views/sector.js";
import { createSolveView } from "./views/solve.js";
import { createTrustView } from "./views/trust.js";
import { createWhatIfView } from "./views/what_if.js";

// A view is {element, showSnapshot(snapshot)}. It is created on first use, and keeps the state of its controls until
// the source or its sectors change.
const SNAPSHOT_VIEWS = {
  network: { title: "Network", createView: createNetworkView },
  sector: { title: "Sector", createView: createSectorView },
  solve: { title: "Solve", createView: createSolveView },
  "what-if": { title: "What if", createView: createWhatIfView },
  delays: { title: "Delays", createView: createDelaysView },
  routes: { title: "Routes", createView: createRoutesView },
  trust: { title: "Trust", createView: createTrustView },
};
const TITLE_BY_VIEW = {
  ...Object.fromEntries(Object.entries(SNAPSHOT_VIEWS).map(([name, { title }]) => [name, title])),
  files: "Files",
};
const LOADING_TEXT = "Loading the forecast. Just after an install, the service first compiles for up to a minute.";
const REFRESH_INTERVAL_MS = MINUTE_MS;

const header = createHeader(TITLE_BY_VIEW);
const banner = createBanner();
const mainElement = createElement("main");
const filesView = createFilesView();
const viewCache = new Map();
let lastSnapshot = null;
let lastEventMs = 0;

function createPlaceholder() {
  if (!store.error || store.isLoading) return createLoadingState(LOADING_TEXT);
  return createErrorState("There is no forecast", store.error.message, createRecoveryButton(store.error));
}

function createUnknownViewState() {
  const link = createElement("a", { href: buildUrlHash({ view: "network" }) }, "Open the Network view");
  return createErrorState("Unknown view", `There is no view named “${settings.view}”.`, link);
}

function renderPage() {
  const name = settings.view;
  header.updateHeader();
  banner.updateBanner();
  if (!Object.hasOwn(TITLE_BY_VIEW, name)) return setChildren(mainElement, createUnknownViewState());
  document.title = `${TITLE_BY_VIEW[name]} · Sectorcast`;
  if (name === "files") return setChildren(mainElement, filesView.element);
  const { snapshot } = store;
  if (!snapshot) return setChildren(mainElement, createPlaceholder());
  if (!viewCache.has(name)) viewCache.set(name, SNAPSHOT_VIEWS[name].createView());
  const view = viewCache.get(name);
  const selectionKey = JSON.stringify([settings.sector, settings.time, settings.hotspot]);
  const isUpToDate = view.element.isConnected && view.snapshot === snapshot && view.selectionKey === selectionKey;
  if (isUpToDate) return;
  setChildren(mainElement, view.element);
  view.snapshot = snapshot;
  view.selectionKey = selectionKey;
  view.showSnapshot(snapshot);
}

/** Refresh an expired live snapshot, and retry after an outage whether or not there is a snapshot. */
function refreshIfExpired() {
  const isExpired = store.snapshot && isLive() && Date.now() - store.loadedAtMs >= REFRESH_INTERVAL_MS;
  if ((isExpired || store.error?.isTransient) && !store.isLoading && !document.hidden) refreshSnapshot();
  else banner.updateBanner();
}

function handleEvent(event) {
  lastEventMs = Math.max(lastEventMs, event.as_of ? Date.parse(event.as_of) : 0);
  followEvents();
}

/** While the stored traffic is shown live, refresh as soon as a hotspot or a regulation changes. */
function followEvents() {
  const { snapshot } = store;
  if (!snapshot?.source.startsWith(STORED_PREFIX) || !isLive() || document.hidden) return setEventSubscription(null);
  const { airspace, horizon_min, alert_probability, model } = snapshot.flowRequest;
  setEventSubscription({ airspace, horizon_min, alert_probability, ...(model && { model }) }, handleEvent);
  if (store.isLoading) return;
  const isOutdated = lastEventMs > snapshot.asOfMs;
  lastEventMs = 0;
  if (isOutdated) refreshSnapshot();
}

addStoreListener(() => {
  const { snapshot } = store;
  if (snapshot) {
    if (snapshot.source !== lastSnapshot?.source || snapshot.outlines !== lastSnapshot.outlines) viewCache.clear();
    lastSnapshot = snapshot;
  }
  renderPage();
  followEvents();
});
addSettingsListener((changedNames) => {
  if (changedNames.includes("source") || changedNames.includes("at")) refreshSnapshot({ discardCurrent: true });
  else if (changedNames.includes("model") || changedNames.includes("alert")) refreshSnapshot();
  else renderPage();
});
// A file dropped on any view goes to the Files view. By default the browser would navigate to it.
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  filesView.readDroppedFiles([...event.dataTransfer.files]);
});
document.addEventListener("visibilitychange", refreshIfExpired);
document.addEventListener("visibilitychange", followEvents);
setInterval(refreshIfExpired, REFRESH_INTERVAL_MS / 4);

document.body.append(header.element, banner.element, mainElement);
refreshSnapshot();
