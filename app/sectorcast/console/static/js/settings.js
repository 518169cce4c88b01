// The user's settings. They are stored in the URL hash, so that bookmarks and the Back button work.

// `source` is "demo", "files" or "stored:<airspace>". `at` is the issue time of a replay, and empty in live mode.
// `time` is the selected bin of `sector`, and `hotspot` the id of the selected hotspot.
const DEFAULTS = { view: "network", source: "", at: "", model: "", sector: "", time: "", hotspot: "", alert: "0.3" };
// By setting: the label of a button that corrects it, and the settings that it assigns.
const REMEDIES = {
  source: ["Open the default source", { source: "", sector: "" }],
  files: ["Choose files", { view: "files" }],
  at: ["Reset the time", { at: "" }],
  model: ["Use the default model", { model: "" }],
  alert: ["Use the default threshold", { alert: DEFAULTS.alert }],
};
const SETTING_BY_REQUEST_FIELD = { as_of: "at", model: "model", airspace: "source", alert_probability: "alert" };
export const NO_SELECTION = { time: "", hotspot: "" };
const listeners = [];

function parseUrlHash() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(Object.entries(DEFAULTS).map(([name, value]) => [name, parameters.get(name) ?? value]));
}

export const settings = parseUrlHash();

/** `listener` receives the names of the settings that changed. */
export const addSettingsListener = (listener) => listeners.push(listener);

export function buildUrlHash(overrides) {
  const nonDefault = Object.entries({ ...settings, ...overrides }).filter(([name, value]) => value !== DEFAULTS[name]);
  return `#${new URLSearchParams(nonDefault)}`;
}

function assignSettings(values) {
  const changedNames = Object.keys(values).filter((name) => values[name] !== settings[name]);
  Object.assign(settings, values);
  if (changedNames.length) listeners.forEach((listener) => listener(changedNames));
}

/** Only a change of view adds a history entry. */
export function updateSettings(values) {
  if (values.view && values.view !== settings.view) history.pushState(null, "", buildUrlHash(values));
  else history.replaceState(null, "", buildUrlHash(values));
  assignSettings(values);
}

/** Put `values` in the address without notifying the listeners. */
export function recordSettings(values) {
  Object.assign(settings, values);
  history.replaceState(null, "", buildUrlHash());
}

/** `setting` is a key of REMEDIES. */
export class SettingError extends Error {
  constructor(message, setting) {
    super(message);
    this.setting = setting;
  }
}

/** The service validates the other settings. */
export function validateSettings() {
  if (!(settings.alert > 0)) throw new SettingError(`alert must be a probability, got “${settings.alert}”.`, "alert");
}

/** Return [label, action] to correct the setting that caused `error`, or null if it has another cause. */
export function getSettingRemedy(error) {
  const remedy = REMEDIES[error?.setting ?? SETTING_BY_REQUEST_FIELD[error?.problem?.field]];
  return remedy ? [remedy[0], () => updateSettings(remedy[1])] : null;
}

addEventListener("hashchange", () => assignSettings(parseUrlHash()));
