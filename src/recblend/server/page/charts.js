// Small charts as SVG. They stretch to their box, so their text is HTML beside them.

import { element } from "./dom.js";

const SIZE = 100; // of the drawing, both ways
const COLOURS = 6;
const MOST_DOTTED = 10; // points; with more, only those that no line reaches get a dot

export const seriesClass = (number) => `series-${number % COLOURS}`;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const path = (kind, d) => shape("path", { class: kind, d });
const drawing = (kind, ...paths) =>
  shape("svg", { class: kind, viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": true }, ...paths);

// The next round number at or above a value.
function roundedUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return value > 0 ? unit * [1, 2, 3, 4, 5, 6, 8, 10].find((step) => unit * step >= value * (1 - 1e-9)) : 1;
}

// `series` are `{name, values, total}`, with a value or null for each of `labels`. Above the lines stand their totals,
// or their values at the place that the pointer or the arrow keys pick.
export function lineChart({ title, labels, series, format }) {
  const top = roundedUp(Math.max(...series.flatMap(({ values }) => values)));
  const x = (place) => (labels.length > 1 ? (SIZE * place) / (labels.length - 1) : SIZE / 2);
  const lines = series.flatMap(({ values }, number) => {
    const point = (place) => `${x(place)} ${SIZE * (1 - values[place] / top)}`;
    const known = [...values.keys()].filter((place) => values[place] != null);
    const isAlone = (place) => values[place - 1] == null && values[place + 1] == null;
    const dotted = known.length > MOST_DOTTED ? known.filter(isAlone) : known;
    return [
      path(seriesClass(number), known.map((place) => (values[place - 1] == null ? "M" : "L") + point(place)).join("")),
      path(`dots ${seriesClass(number)}`, dotted.map((place) => `M${point(place)}h0.001`).join("")),
    ];
  });
  const cursor = path("cursor", "");
  const plot = drawing("plot", path("grid", `M0 0H${SIZE}M0 ${SIZE / 2}H${SIZE}M0 ${SIZE}H${SIZE}`), cursor, ...lines);
  const when = element("span", { class: "soft" });
  const readings = element("ul", { class: "readings" });
  const figure = element(
    "figure",
    { tabindex: 0, "aria-label": title },
    element("figcaption", {}, title, when),
    readings,
    element("div", { class: "axis", "aria-hidden": "true" }, format(top)),
    plot,
    element("div", { class: "axis", "aria-hidden": "true" }, ...ends(labels).map((text) => element("span", {}, text))),
  );

  let picked = null;
  function pick(place) {
    picked = place == null ? null : Math.min(Math.max(place, 0), labels.length - 1);
    cursor.setAttribute("d", picked == null ? "" : `M${x(picked)} 0V${SIZE}`);
    when.textContent = picked == null ? "in all" : labels[picked];
    const reading = ({ name, values, total }, number) => {
      const value = picked == null ? total : values[picked];
      const figure = element("b", {}, value == null ? "–" : format(value));
      return element("li", { class: name && `swatch ${seriesClass(number)}` }, figure, name && ` ${name}`);
    };
    readings.replaceChildren(...series.map(reading));
  }
  function point(event) {
    const box = plot.getBoundingClientRect();
    pick(Math.round(((event.clientX - box.left) / box.width) * (labels.length - 1)));
  }
  plot.addEventListener("pointerdown", point);
  plot.addEventListener("pointermove", point);
  plot.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && pick(null));
  figure.addEventListener("focus", () => readings.setAttribute("aria-live", "polite"));
  figure.addEventListener("blur", () => pick(null));
  figure.addEventListener("keydown", ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) pick(picked == null ? labels.length - 1 : picked + step);
  });
  pick(null);
  return figure;
}

const ends = (labels) => (labels.length > 1 ? [labels[0], labels.at(-1)] : ["", labels[0], ""]);

// An estimate in its interval, on a scale from -reach to reach with a line at 0.
export function intervalChart({ estimate, low, high }, reach) {
  const x = (value) => (SIZE / 2) * (1 + value / reach);
  const middle = SIZE / 2;
  return drawing(
    "interval",
    path("zero", `M${middle} 0V${SIZE}`),
    path("range", `M${x(low)} ${middle}H${x(high)}`),
    path("estimate", `M${x(estimate)} ${middle}h0.001`),
  );
}
