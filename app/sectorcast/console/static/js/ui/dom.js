// DOM construction. Strings always become text nodes, so user data is never parsed as HTML.

/** Flatten nested arrays and drop falsy values other than 0, so that a child can be `condition && element`. */
const normalizeChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === undefined || value === null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.entries(value).forEach((declaration) => element.style.setProperty(...declaration));
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...normalizeChildren(children));
  return element;
}

/** Usage: `createElement("p.note", {title}, ...children)`. The attributes object is optional. */
export function createElement(selector, ...args) {
  const [tag, ...classNames] = selector.split(".");
  const attributes = args[0]?.constructor === Object ? args.shift() : null;
  const element = populateElement(document.createElement(tag), attributes, args);
  element.classList.add(...classNames.filter(Boolean));
  return element;
}

export const createSvgElement = (tag, attributes, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replace the children of `parent`. If the focus is inside, it moves to the new element with the same `data-key`. */
export function setChildren(parent, ...children) {
  const nodes = normalizeChildren(children);
  const isUnchanged =
    nodes.length === parent.childNodes.length && nodes.every((node, index) => node === parent.childNodes[index]);
  if (isUnchanged) return;
  const focused = document.activeElement;
  const hadFocus = parent.contains(focused);
  parent.replaceChildren(...nodes);
  if (!hadFocus) return;
  const replacement = focused.dataset.key && parent.querySelector(`[data-key="${CSS.escape(focused.dataset.key)}"]`);
  (replacement || focused).focus({ preventScroll: true });
}

export const createPanel = (title, controls, ...content) =>
  createElement("section.panel", createElement("header", createElement("h2", title), controls), content);

/** Open a modal dialog that removes itself when it closes, and return it. */
export function showDialog(label, ...content) {
  const dialog = createElement("dialog", { onclose: () => dialog.remove(), "aria-label": label }, content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

const createMetric = ([name, value, note]) =>
  createElement("div", createElement("dt", name), createElement("dd", value, createElement("small", note)));

/** Each metric is [name, value, note]. The note is optional. */
export const createMetrics = (...metrics) => createElement("dl.metrics", metrics.map(createMetric));

/** Return a style object that sets `--color` to the theme colour `colorName`. */
export const buildColorStyle = (colorName) => ({ "--color": `var(--${colorName})` });

/** `shape` is "band", "line", "dashes", "outline", or empty for a filled square. */
export const createSwatch = (colorName, shape = "") =>
  createElement(`i.swatch.${shape}`, { style: buildColorStyle(colorName) });
