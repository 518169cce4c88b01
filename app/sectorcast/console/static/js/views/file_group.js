// A list of files that the service reads in one upload, with a summary of the result or the reason for its refusal.

import { createElement, setChildren } from "../ui/dom.js";
import { createErrorState, createLoadingState } from "../ui/states.js";

/** The browser refuses to send a file that has changed on disk since it was chosen, so a copy is kept in memory. */
const copyFile = async (file) => new File([await file.arrayBuffer()], file.name);

/**
 * `noun` is "Sector" or "Flight". `readFiles(files)` resolves to a result, which `renderSummary` displays.
 * `onChange({result, error})` is called with neither while the files are being read, or if there are none.
 */
export function createFileGroup(noun, readFiles, renderSummary, onChange) {
  const filesByName = new Map();
  const fileList = createElement("div.row");
  const summary = createElement("div");
  const input = createElement("input", {
    type: "file",
    multiple: true,
    hidden: true,
    "aria-label": `${noun} files`,
    onchange: () => {
      addFiles([...input.files]);
      // Without the reset, choosing the same file again after correcting it would fire no change event.
      input.value = "";
    },
  });
  const createPickerButton = (text) => createElement("button", { onclick: () => input.click() }, text);
  let latestReadId = 0;

  function showError(error) {
    const button = error.isTransient
      ? createElement("button", { onclick: rereadFiles }, "Try again")
      : createPickerButton("Choose the corrected file");
    setChildren(summary, createErrorState(`These cannot be read as ${noun.toLowerCase()}s`, error.message, button));
    onChange({ error });
  }

  function createFileTag(name) {
    const onclick = () => {
      filesByName.delete(name);
      rereadFiles();
    };
    return createElement(
      "span.tag.file",
      name,
      createElement("button.plain", { onclick, "aria-label": `Remove ${name}` }, "×"),
    );
  }

  async function rereadFiles() {
    const readId = ++latestReadId;
    setChildren(fileList, [...filesByName.keys()].map(createFileTag));
    setChildren(summary, filesByName.size > 0 && createLoadingState("Reading"));
    onChange({});
    if (!filesByName.size) return;
    const [{ value: result, reason: error }] = await Promise.allSettled([readFiles([...filesByName.values()])]);
    if (readId !== latestReadId) return;
    if (error) return showError(error);
    setChildren(summary, renderSummary(result));
    onChange({ result });
  }

  /** A file replaces an earlier one with the same name. */
  async function addFiles(files) {
    if (!files.length) return;
    try {
      for (const file of await Promise.all(files.map(copyFile))) filesByName.set(file.name, file);
    } catch (error) {
      return showError(error);
    }
    rereadFiles();
  }

  const controls = [input, createPickerButton(`Add ${noun.toLowerCase()} files`)];
  return { controls, fileList, summary, addFiles, rereadFiles, isEmpty: () => !filesByName.size };
}
