// The API key. It is kept in session storage, so it lasts until the tab closes.

import { createField, createForm } from "./ui/controls.js";
import { createElement, showDialog } from "./ui/dom.js";

const STORAGE_KEY = "sectorcast.key";
let pendingPrompt = null;

export const getApiKey = () => sessionStorage.getItem(STORAGE_KEY);

export const saveApiKey = (apiKey) => sessionStorage.setItem(STORAGE_KEY, apiKey);

export const clearApiKey = () => sessionStorage.removeItem(STORAGE_KEY);

/** Resolve to the typed key, which is not saved, or to "" on cancel. Concurrent callers share one dialog. */
export function promptForApiKey(reason) {
  pendingPrompt ??= new Promise((resolve) => {
    const input = createElement("input", { type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" });
    const form = createForm(
      ".padded",
      () => dialog.close(input.value.trim()),
      createElement("strong", "This service needs an API key"),
      reason && createElement("p.negative", { role: "alert" }, reason),
      createField("API key", input),
      createElement("p.note", "Whoever runs the service has it. It is kept in this tab until you close it."),
      createElement(
        "div.row",
        createElement("button.primary", "Use key"),
        createElement("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      ),
    );
    const dialog = showDialog("API key", form);
    dialog.addEventListener("close", () => {
      pendingPrompt = null;
      resolve(dialog.returnValue);
    });
  });
  return pendingPrompt;
}
