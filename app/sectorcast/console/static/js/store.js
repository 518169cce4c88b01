// Application state: the current snapshot and its loading status.

import { recordSettings, settings, validateSettings } from "./settings.js";
import { loadSnapshot } from "./snapshot.js";
import { chooseDefaultSource, fetchStoredAirspaces } from "./sources.js";

export const store = { snapshot: null, error: null, isLoading: false, loadedAtMs: 0, airspaces: [] };
const listeners = [];
let latestRefreshId = 0;

export const addStoreListener = (listener) => listeners.push(listener);

export const isLive = () => !settings.at && settings.source !== "files";

function updateStore(values) {
  Object.assign(store, values);
  listeners.forEach((listener) => listener());
}

/** Load a new snapshot. Unless `discardCurrent` is true, the current one stays during loading and after a failure. */
export async function refreshSnapshot({ discardCurrent = false } = {}) {
  const refreshId = ++latestRefreshId;
  const isLatest = () => refreshId === latestRefreshId;
  updateStore({ isLoading: true, ...(discardCurrent && { snapshot: null, error: null }) });
  try {
    const airspaces = await fetchStoredAirspaces();
    const source = settings.source || (await chooseDefaultSource(airspaces));
    if (!isLatest()) return;
    // The default depends on the stored traffic, so a bookmark must name the source.
    recordSettings({ source });
    updateStore({ airspaces });
    validateSettings();
    const snapshot = await loadSnapshot(source, airspaces);
    if (isLatest()) updateStore({ snapshot, error: null, isLoading: false, loadedAtMs: Date.now() });
  } catch (error) {
    if (isLatest()) updateStore({ error, isLoading: false });
  }
}
