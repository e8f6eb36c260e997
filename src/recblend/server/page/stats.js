// The statistics page: draws the answer of GET /v1/stats, and asks again every few seconds.

import { call, task } from "./api.js";
import { intervalChart, lineChart, seriesClass } from "./charts.js";
import { $, element, on } from "./dom.js";
import { curlOf } from "./placements.js";

const REFRESH_MS = 10_000;
const DAY_MS = 86_400_000;
const FEW_MODELS = 8;
const MOST_POSITIONS = 20;

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const decimal = formatter({ maximumSignificantDigits: 3 });
const amount = (value) => (value < 100 ? decimal(value) : whole(value));
const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
const change = formatter({ style: "percent", signDisplay: "exceptZero", maximumFractionDigits: 1 });
const dayName = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" }).format;
const moment = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short" }).format;

// `none` is the value of a day without lists.
const FIGURES = [
  { key: "lists", title: "Lists", format: amount, none: 0 },
  { key: "clicks", title: "Clicks", format: amount, none: 0 },
  { key: "clicks_per_list", title: "Clicks per list", format: decimal },
  { key: "purchases", title: "Purchases", format: amount, none: 0 },
  { key: "revenue", title: "Revenue", format: amount, none: 0 },
  { key: "fallback_share", title: "Items from a fallback", format: percent },
  { key: "coverage", title: "Catalogue covered", format: percent },
];
const OUTCOMES = { control: "control", "too-early": "too early", unclear: "not clear yet", better: "better", worse: "worse" };
const ACTIONS = { found: "first served", replace: "file replaced", retrain: "retrained", promote: "promoted", rollback: "rolled back" };
const MODEL_OUTCOMES = { live: "went live" };

let latest;
let showsAllModels = false;

function show(stats) {
  latest = stats;
  const { placements, experiments } = stats;
  $("stats").hidden = false;
  $("about").textContent = `Statistics of model ${stats.model}. Days are in UTC.`;
  $("note").hidden = !stats.note;
  $("note").textContent = stats.note;
  showHowToBegin(placements);
  $("experiments").replaceChildren(...experiments.map(experimentPanel));
  $("no-experiments").hidden = experiments.length > 0;
  $("no-lists").hidden = placements.length > 0;
  const listsOf = (rows) => rows.reduce((sum, row) => sum + row.lists, 0);
  const groups = [...Map.groupBy(placements, (row) => row.placement).values()];
  groups.sort((one, other) => listsOf(other) - listsOf(one));
  $("placements").replaceChildren(...groups.map((rows) => placementPanel(rows, stats)));
  showModels();
}

function showHowToBegin(placements) {
  $("begin").hidden = placements.some((row) => row.clicks || row.purchases);
  $("begin-heading").textContent = placements.length ? "No click has been credited yet" : "Nothing has been counted yet";
  const click = { user: "USER", item: "ITEM", type: "click", recommendation: "ID" };
  $("ask").textContent = curlOf({ path: "users/USER/recommendations" });
  $("report").textContent = curlOf({ path: "events", body: { events: [click] } });
}

function experimentPanel({ placement, goal, first_day, verdict, warning, variants }) {
  const reach = 1.05 * Math.max(...variants.flatMap(({ lift }) => (lift ? [-lift.low, lift.high] : [])));
  const row = ({ variant, share, users, per_user, outcome, lift }, number) =>
    element(
      "li",
      { class: warning ? null : outcome },
      element("b", { class: `swatch ${seriesClass(number)}` }, variant),
      element("span", { class: "soft" }, `${whole(users)} users (share ${percent(share)}), ${decimal(per_user)} ${goal} each`),
      element("span", { class: "badge" }, OUTCOMES[outcome]),
      lift &&
        element(
          "div",
          { class: "lift" },
          intervalChart(lift, reach),
          element("p", { class: "soft" }, `${change(lift.estimate)}, between ${change(lift.low)} and ${change(lift.high)}`),
        ),
    );
  return element(
    "section",
    { class: "panel experiment" },
    element(
      "div",
      { class: "heading" },
      element("h2", {}, `Experiment on ${placement}`),
      element("p", { class: "soft" }, first_day ? `since ${dayName(new Date(first_day))}` : "no user yet"),
    ),
    warning && element("p", { class: "notice problem" }, warning),
    element("p", { class: "verdict" }, verdict),
    element("ul", { class: "variants" }, ...variants.map(row)),
    element("p", { class: "soft" }, "The intervals are at 95%, and stay valid however often you look."),
  );
}

function placementPanel(unordered, stats) {
  const { placement } = unordered[0];
  // In the order of the experiment's variants, so that each keeps its colour.
  const variants = stats.experiments.find((one) => one.placement === placement)?.variants.map((one) => one.variant) ?? [];
  const rank = (row) => (variants.includes(row.variant) ? variants.indexOf(row.variant) : variants.length);
  const rows = unordered.toSorted((one, other) => rank(one) - rank(other));
  const nameOf = (row) => row.variant ?? (rows.length > 1 ? "no variant" : null);

  const days = daysBetween(stats.placements.map((row) => row.days[0].day).sort()[0], stats.last_day);
  const byDay = FIGURES.filter(({ key }) => key !== "revenue" || rows.some((row) => row.revenue != null)).map(
    ({ key, title, format, none = null }) => {
      const series = rows.map((row) => {
        const values = new Map(row.days.map((figures) => [figures.day, figures[key]]));
        return { name: nameOf(row), total: row[key], values: days.map((day) => values.get(day) ?? none) };
      });
      return lineChart({ title, format, series, labels: days.map((day) => dayName(new Date(day))) });
    },
  );
  const charts = element("div", { class: "charts" }, ...byDay, positionChart(rows, nameOf));
  return element("section", { class: "panel placement" }, element("h3", {}, placement), charts);
}

function positionChart(rows, nameOf) {
  const last = Math.max(0, ...rows.map((row) => row.positions.at(-1)?.position ?? 0));
  const positions = Array.from({ length: Math.min(last, MOST_POSITIONS) }, (_, place) => place + 1);
  const series = rows.map((row) => {
    const clicks = new Map(row.positions.map((figures) => [figures.position, figures.clicks]));
    return { name: nameOf(row), total: row.clicks, values: positions.map((position) => clicks.get(position) ?? 0) };
  });
  const labels = positions.map((position) => `position ${position}`);
  return last > 0 && lineChart({ title: "Clicks by position", format: amount, series, labels });
}

function daysBetween(first, last) {
  const length = 1 + (new Date(last) - new Date(first)) / DAY_MS;
  return Array.from({ length }, (_, day) => new Date(Date.parse(first) + day * DAY_MS).toISOString().slice(0, 10));
}

function showModels() {
  const row = ({ time, action, outcome, version, notes }) =>
    element(
      "li",
      { class: outcome },
      element("time", { class: "soft", datetime: time }, moment(new Date(time))),
      element("span", {}, ACTIONS[action] ?? action),
      element("span", { class: "badge" }, MODEL_OUTCOMES[outcome] ?? outcome),
      element("code", {}, version),
      element("span", { class: "soft" }, notes.join(" ")),
    );
  const models = latest.models.toReversed();
  $("no-models").hidden = models.length > 0;
  $("all-models").hidden = showsAllModels || models.length <= FEW_MODELS;
  $("models").replaceChildren(...models.slice(0, showsAllModels ? undefined : FEW_MODELS).map(row));
}

let isLoading = false;
const load = task(
  (signal) => {
    isLoading = true;
    return call(`stats?days=${$("days").value}`, { signal }).finally(() => (isLoading = false));
  },
  { done: show },
);

on($("days"), "change", load);
on($("all-models"), "click", () => {
  showsAllModels = true;
  showModels();
});
// Not under the hands of somebody who is reading a chart or copying text.
setInterval(() => {
  const isInUse = document.querySelector("figure:focus-visible, .plot:hover") || !getSelection().isCollapsed;
  if (latest && !document.hidden && !isLoading && !isInUse) load();
}, REFRESH_MS);
load();
