// The empty, loading and error states of a panel.

import { createElement, setChildren } from "./dom.js";
import { capitalizeText } from "./format.js";

export const createEmptyState = (title, hint, button) =>
  createElement("div.state", createElement("strong", title), hint && createElement("p", hint), button);

export const createLoadingState = (hint = "Loading") =>
  createElement("div.state.loading", { role: "status" }, createElement("p", hint));

export const createErrorState = (title, message, button) =>
  createElement(
    "div.state.error",
    { role: "alert" },
    createElement("strong", title),
    createElement("p", capitalizeText(message)),
    button,
  );

const latestLoadIdByParent = new WeakMap();

/**
 * Set the children of `parent` to `renderData(await fetchData())`, or to an error state if `fetchData` rejects.
 * Existing content stays during loading. A later call for the same `parent` supersedes this one.
 */
export async function loadContent(parent, fetchData, renderData, errorTitle = "This could not be loaded") {
  const loadId = Symbol();
  latestLoadIdByParent.set(parent, loadId);
  parent.ariaBusy = "true";
  if (!parent.firstChild || parent.firstChild.matches(".state")) setChildren(parent, createLoadingState());
  const [result] = await Promise.allSettled([fetchData()]);
  if (latestLoadIdByParent.get(parent) !== loadId) return;
  parent.ariaBusy = "false";
  if (!result.reason) return setChildren(parent, renderData(result.value));
  const onclick = () => loadContent(parent, fetchData, renderData, errorTitle);
  const retryButton = createElement("button", { onclick }, "Try again");
  setChildren(parent, createErrorState(errorTitle, result.reason.message, retryButton));
}
