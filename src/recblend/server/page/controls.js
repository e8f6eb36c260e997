// The form above the list: the placement, the filters and the rules.

import { $, element } from "./dom.js";
import { PLACEMENTS } from "./placements.js";
import { FIELDS, SUGGESTED } from "./view.js";

const RULES = ["filter", "boost", "pin", "cap"];
const form = $("controls");
const option = (value, label = value) => element("option", { value }, label);
const facets = () => [...$("facets").children];

export function buildControls(model) {
  const names = [...model.placements.map(({ name }) => name), "audience"];
  form.elements.placement.replaceChildren(...names.map((name) => option(name, PLACEMENTS[name]?.label)));
  const facet = ([column, values]) =>
    element(
      "select",
      { "data-column": column, "aria-label": `Filter by ${column}` },
      option("", `${column}: any`),
      ...values.map((value) => option(value)),
    );
  $("facets").replaceChildren(...Object.entries(model.facets).map(facet));
  form.elements.cap.replaceChildren(option("", "column"), ...model.columns.map((column) => option(column)));
  for (const [name, number] of Object.entries(SUGGESTED)) form.elements[name].placeholder = number;
  $("columns").textContent = model.columns.join(", ") || "none";
}

export function showControls(view) {
  for (const name of Object.keys(FIELDS)) {
    const field = form.elements[name];
    if (field.type === "checkbox") field.checked = Boolean(view[name]);
    else field.value = view[name];
  }
  for (const select of facets()) select.value = view.where[select.dataset.column] ?? "";
  showDiversity();
  const count = RULES.filter((name) => view[name]).length;
  $("rule-count").textContent = count ? ` (${count})` : "";
  $("item-controls").hidden = $("rules").hidden = view.placement === "audience";
}

export function showDiversity() {
  $("diversity-value").value = Number(form.elements.diversity.value).toFixed(1);
}

// The part of a view that the form holds.
export function readControls() {
  const filled = new FormData(form);
  const fields = Object.fromEntries(Object.keys(FIELDS).map((name) => [name, filled.get(name) ?? ""]));
  const chosen = facets().filter((select) => select.value);
  return { ...fields, where: Object.fromEntries(chosen.map((select) => [select.dataset.column, select.value])) };
}
