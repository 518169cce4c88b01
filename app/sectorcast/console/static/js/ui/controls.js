// Form controls.

import { createElement, setChildren } from "./dom.js";

/** Create toggle buttons of which exactly one is pressed. The returned element's `value` is that button's value. */
export function createButtonGroup(label, labelByValue, onChange, initialValue = Object.keys(labelByValue)[0]) {
  const group = createElement("div.button-group", { role: "group", "aria-label": label });
  const setValue = (value) => {
    group.value = value;
    for (const button of group.children) button.ariaPressed = String(button.value === value);
  };
  const handleClick = (event) => {
    setValue(event.target.value);
    onChange(group.value);
  };
  for (const [value, text] of Object.entries(labelByValue)) {
    group.append(createElement("button", { type: "button", value, onclick: handleClick }, text));
  }
  setValue(initialValue);
  return group;
}

/** Set the options of `select` to [value, label] pairs. Select `selectedValue` if it is listed, else the first. */
export function setOptions(select, options, selectedValue = select.value) {
  const optionsJson = JSON.stringify(options);
  // Replacing the elements would close an open dropdown, so unchanged options are left alone.
  if (select.optionsJson !== optionsJson) {
    const elements = options.map(([value, text]) => createElement("option", { value }, text));
    setChildren(select, elements);
  }
  select.optionsJson = optionsJson;
  select.value = selectedValue;
  if (select.selectedIndex < 0) select.selectedIndex = 0;
  return select;
}

export const createCheckbox = (onchange, checked = false) =>
  createElement("input", { type: "checkbox", checked, onchange });

export const createInlineLabel = (...content) => createElement("label.inline", ...content);

export const createField = (label, control) => createElement("label.field", label, control);

export const createNumberInput = (attributes) =>
  createElement("input", { type: "number", required: true, min: 0, step: "any", ...attributes });

export const createRateInput = (value) => createNumberInput({ max: 3600, value });

export const createSearchInput = (label, oninput) =>
  createElement("input", { type: "search", placeholder: label, "aria-label": label, oninput });

/** `classSelector` is empty or of the form ".name". */
export function createForm(classSelector, onSubmit, ...content) {
  const handleSubmit = (event) => {
    event.preventDefault();
    onSubmit();
  };
  return createElement(`form${classSelector}`, { onsubmit: handleSubmit }, content);
}
