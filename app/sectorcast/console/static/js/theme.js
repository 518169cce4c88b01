// The light and dark themes, and their colours for use on a canvas.

import { createElement } from "./ui/dom.js";

const STORAGE_KEY = "sectorcast.theme";
const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;
const colorCache = new Map();

export const isDarkTheme = () => (root.dataset.theme ? root.dataset.theme === "dark" : darkModeQuery.matches);

function dispatchThemeChange() {
  colorCache.clear();
  dispatchEvent(new Event("themechange"));
}

export function toggleTheme() {
  root.dataset.theme = isDarkTheme() ? "light" : "dark";
  localStorage.setItem(STORAGE_KEY, root.dataset.theme);
  dispatchThemeChange();
}

/** Return the CSS variable `--<name>` as `rgb(…)`. Only an element's computed style resolves `light-dark()`. */
export function getThemeColor(name) {
  if (!colorCache.has(name)) {
    const probe = root.appendChild(createElement("i", { style: { color: `var(--${name})` } }));
    colorCache.set(name, getComputedStyle(probe).color);
    probe.remove();
  }
  return colorCache.get(name);
}

root.dataset.theme = localStorage.getItem(STORAGE_KEY) ?? "";
darkModeQuery.addEventListener("change", dispatchThemeChange);
