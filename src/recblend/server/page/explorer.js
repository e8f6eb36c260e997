// The explorer only reads: likes and dislikes travel as a visitor's history, and are never stored.
// Every action makes a new view through `go`, and `show` draws the page from it.

import { call, Refusal, task } from "./api.js";
import { buildControls, readControls, showControls, showDiversity } from "./controls.js";
import { $, element, ignoreDoubleClicks, on, refill, sliding } from "./dom.js";
import { chip, description, iconButton, ICONS, nameOf, shares } from "./items.js";
import { curlOf, PLACEMENTS, requestOf } from "./placements.js";
import { LONGEST, PAGE, queryOf, tasteOf, viewOf } from "./view.js";

const FEW_CHIPS = 8;
const FOUND_PAGE = 20;
const MOST_FOUND = 999;

let model;
let view = viewOf(location.search);
let known = { user: "", events: [] }; // the history of the user who was last fetched
let listed = null; // the list on screen: its question and rows
const found = { query: null, items: [], wanted: FOUND_PAGE };
let showsAllChips = false;
const titles = new Map(); // by id

const itemOf = (id) => ({ item: id, title: titles.get(id) });
const taste = () => tasteOf(view, known.user === view.user ? known.events : []);
const placement = () => placementNamed(view.placement);
const subjectOf = ({ user, placement, context }) => JSON.stringify([user, placement, context.length === 1 && context]);

function placementNamed(name) {
  return PLACEMENTS[model.placements.find((one) => one.name === name)?.kind ?? name] ?? {};
}

function remember(items) {
  for (const { item, title } of items) titles.set(String(item), title);
  return items;
}

// Actions

// A new subject gets its own entry in the browser's history, so that Back returns from it.
function go(changes) {
  const next = { ...view, ...changes };
  const isNewSubject = subjectOf(next) !== subjectOf(view);
  if (isNewSubject) next.k = PAGE;
  history[isNewSubject ? "pushState" : "replaceState"](null, "", `?${queryOf(next)}`);
  show(next);
}

// `opinion` is like, dislike, or null to take one back.
function judge(id, opinion) {
  const opinions = new Map(view.opinions);
  const isUsers = view.user && known.events.some((event) => String(event.item) === id);
  opinions.delete(id);
  if (opinion || isUsers) opinions.set(id, opinion ?? "forget");
  go({ opinions });
}

function toggleContext(id) {
  const others = view.context.filter((one) => one !== id);
  const added = placement().single ? [id] : [...others, id];
  go({ context: view.context.includes(id) ? others : added });
  if (placement().single && view.context.length) revealResults();
}

function open(changes) {
  go(changes);
  revealResults();
}

function revealResults() {
  const { top } = $("results").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) $("results").scrollIntoView();
  $("results").focus({ preventScroll: true });
}

const openSimilar = (id) => open({ placement: "similar", context: [id] });

// Drawing

function show(next) {
  const isNewSearch = next.q !== view.q;
  if (next.user !== view.user) showsAllChips = false;
  view = next;
  $("user").value = view.user;
  $("search").value = view.q;
  showControls(view);
  showChoices();
  loadList();
  if (isNewSearch) searchAnew();
}

function showChoices() {
  const all = taste().toReversed();
  const shown = showsAllChips ? all : all.slice(0, FEW_CHIPS);
  refill($("taste"), shown.map(tasteChip), $("taste-heading"));
  $("all-chips").hidden = all.length <= FEW_CHIPS;
  $("all-chips").textContent = showsAllChips ? "Show fewer" : `Show all ${all.length.toLocaleString("en")}`;
  $("taste-heading").textContent = view.user ? `User ${view.user}` : "Your taste";
  $("hint").hidden = all.length > 0;
  $("reset").hidden = !queryOf(view);

  const { context } = placement();
  const contextChip = (id) => chip(itemOf(id), { onSimilar: () => openSimilar(id), onRemove: () => toggleContext(id) });
  refill($("context"), context ? view.context.map(contextChip) : [], $("results"));
  $("context-row").hidden = !context || !view.context.length;
  $("context-label").textContent = context ?? "";
  $("results-heading").textContent = heading();
  $("back").hidden = view.placement === "for-you";
  showFound();
}

function tasteChip({ item, opinion, rating, weight }) {
  const note = rating != null ? `★ ${Number(rating.toFixed(2))}` : weight > 1 && `(${Number(weight.toFixed(1))})`;
  const actions = { onSimilar: () => openSimilar(item), onRemove: () => judge(item, null) };
  return chip(itemOf(item), { kind: opinion, note, ...actions });
}

function heading() {
  const { heading, single, label } = placement();
  if (single) return view.context.length ? `${heading} ${nameOf(itemOf(view.context[0]))}` : label;
  if (heading) return heading;
  if (!view.user) return taste().length ? "Recommended for you" : "For a visitor who has said nothing yet";
  if (view.opinions.size) return `For user ${view.user}, with your changes`;
  const hasNone = known.user === view.user && !known.events.length;
  return hasNone ? `User ${view.user} has no history: a general list` : `Recommended for user ${view.user}`;
}

// Returns a function that makes the buttons of an item.
function buttonMaker() {
  const opinions = new Map(taste().map(({ item, opinion }) => [item, opinion]));
  const { context } = placement();
  return (item) => {
    const [id, name] = [String(item.item), nameOf(item)];
    const vote = (opinion, label) => {
      const isHeld = opinions.get(id) === opinion;
      return iconButton(opinion, `${label} ${name}`, ICONS.thumb, () => judge(id, isHeld ? null : opinion), isHeld);
    };
    return element(
      "div",
      { class: "actions" },
      vote("like", "Like"),
      vote("dislike", "Dislike"),
      iconButton("similar", `Similar to ${name}`, ICONS.similar, () => openSimilar(id)),
      context && iconButton("add", `${context}: ${name}`, ICONS.plus, () => toggleContext(id), view.context.includes(id)),
    );
  };
}

function showFound() {
  const buttons = buttonMaker();
  const row = (item) => element("li", { "data-item": item.item }, description(item, Object.keys(model.facets)), buttons(item));
  refill($("found"), found.items.slice(0, found.wanted).map(row), $("search"));
}

function listRows(answer) {
  const rank = (row) => element("span", { class: "rank" }, String(row.rank));
  if (answer.users) {
    const pick = (user) => () => open({ user: String(user), opinions: new Map(), placement: "for-you", context: [] });
    const name = ({ user }) => element("button", { class: "quiet description", onclick: pick(user) }, `User ${user}`);
    return answer.users.map((row) => element("li", { "data-item": row.user }, rank(row), name(row), shares(row)));
  }
  const columns = Object.keys(model.facets);
  const rules = [view.filter, view.boost, view.cap].join(" ").toLowerCase();
  const ruleColumns = model.columns.filter((name) => !columns.includes(name) && rules.includes(name.toLowerCase()));
  const buttons = buttonMaker();
  const row = (item) => [rank(item), description(item, columns, ruleColumns), shares(item), buttons(item)];
  return remember(answer.items).map((item) => element("li", { "data-item": item.item }, ...row(item)));
}

function showList({ request, answer }) {
  const rows = request ? listRows(answer) : [];
  const firstNew = document.activeElement === $("more") ? rows[$("list").children.length] ?? rows.at(-1) : null;
  listed = request && questionOf(view);
  $("list").ariaBusy = "false";
  sliding($("list"), () => refill($("list"), rows, $("results")));
  firstNew?.querySelector("button").focus({ preventScroll: true });
  $("more").hidden = rows.length < view.k || view.k >= LONGEST;
  $("request").hidden = !request;
  $("curl").textContent = request ? curlOf(request) : "";
  $("refusal").textContent = "";
  $("remark").textContent = request ? remarkOn(answer, rows.length) : `Choose ${placement().needs} with + in the catalogue.`;
  showChoices();
}

function remarkOn(answer, count) {
  if (!count && view.placement === "buy-again" && !taste().length) return "Pick a user, or like a few items first.";
  if (!count) return "Nothing is left that passes these filters.";
  const sources = [...new Set(answer.items?.map((item) => item.source))];
  const unknown = answer.unknown_items?.length ? `The model does not know: ${answer.unknown_items.join(", ")}.` : "";
  const pin = answer.items && view.pin.trim();
  const isPinLost = pin && Number(view.rank) <= count && !answer.items.some(({ item }) => String(item) === pin);
  const lost = isPinLost ? `${pin} is not pinned: it is unknown, or not eligible for this list.` : "";
  const end = count >= LONGEST ? `The explorer stops at ${LONGEST}.` : "";
  return [sources.length ? `Source: ${sources.join(", ")}.` : "", unknown, lost, end].filter(Boolean).join(" ");
}

// The same question at another length has the same first rows.
const questionOf = (view) => queryOf({ ...view, k: PAGE, q: "" });

// A list that answers an earlier question must not stand under the new one's heading.
function showFailure(error) {
  $("list").ariaBusy = "false";
  $("refusal").textContent = error instanceof Refusal ? error.message : "";
  showChoices();
  if (listed === questionOf(view)) return;
  listed = null;
  refill($("list"), [], $("results"));
  $("more").hidden = $("request").hidden = true;
  $("remark").textContent = "";
}

// Requests

async function askForList(signal) {
  $("list").ariaBusy = "true";
  const { user, opinions, context } = view;
  if (user && known.user !== user) {
    const answer = await call(`users/${encodeURIComponent(user)}/history`, { signal });
    known = { user, events: remember(answer.items) };
  }
  const untitled = [...opinions.keys(), ...context].filter((id) => !titles.has(id));
  if (untitled.length) {
    const query = new URLSearchParams(untitled.map((id) => ["item", id]));
    remember((await call(`items?${query}`, { signal })).items);
  }
  const request = requestOf(view, placement(), taste());
  const body = request?.body && { ...request.body, measure: false }; // Trying things must not count as a site's traffic.
  return { request, answer: request && (await call(request.path, { body, signal })) };
}

const loadList = task(askForList, { done: showList, failed: showFailure });

// One more than is shown tells whether there are more.
const search = task((signal) => call(`items?${new URLSearchParams({ q: view.q, k: found.wanted + 1 })}`, { signal }), {
  done({ items }) {
    const firstNew = document.activeElement === $("more-found") && $("found").children.length;
    found.items = remember(items);
    showFound();
    if (firstNew) $("found").children[firstNew]?.querySelector("button").focus();
    $("none-found").hidden = items.length > 0;
    $("more-found").hidden = items.length <= found.wanted || found.wanted >= MOST_FOUND;
    found.query = view.q;
  },
  failed() {
    if (found.query === view.q) return;
    found.items = [];
    showFound();
    $("none-found").hidden = $("more-found").hidden = true;
  },
});

function searchAnew() {
  found.wanted = FOUND_PAGE;
  $("found").scrollTop = 0;
  search();
}

const suggestUsers = task((signal) => call(`users?${new URLSearchParams({ q: $("user").value })}`, { signal }), {
  done: ({ users }) => $("users").replaceChildren(...users.map((value) => element("option", { value }))),
});

const start = task((signal) => call("model", { signal }), {
  done(answer) {
    model = answer;
    const sizes = [[model.items, "items"], [model.users, "users"], [model.events, model.ratings ? "ratings" : "events"]];
    $("about").textContent = [`Model: ${model.model}`, ...sizes.map(([n, what]) => `${n.toLocaleString("en")} ${what}`)].join(" · ");
    buildControls(model);
    $("explorer").hidden = false;
    $("rules").open = Boolean(view.filter || view.boost || view.pin || view.cap);
    show(view);
    search();
  },
});

// Wiring

function applyControls() {
  const fields = readControls();
  const { context, single } = placementNamed(fields.placement);
  go({ ...fields, context: context ? view.context.slice(single ? -1 : 0) : [] });
}

on($("controls"), "change", applyControls);
on($("controls"), "submit", applyControls);
on($("controls"), "input", showDiversity);
on($("pick"), "submit", () => open({ user: $("user").value.trim(), opinions: new Map() }));
on($("back"), "click", () => open({ placement: "for-you", context: [] }));
on($("more"), "click", () => go({ k: Math.min($("list").children.length + PAGE, LONGEST) }));
on($("reset"), "click", () => {
  history.pushState(null, "", location.pathname);
  show(viewOf(""));
  $("taste-heading").focus();
});
on($("all-chips"), "click", () => {
  showsAllChips = !showsAllChips;
  showChoices();
});
on($("search"), "input", () => {
  view = { ...view, q: $("search").value };
  history.replaceState(null, "", `?${queryOf(view)}`);
  $("reset").hidden = !queryOf(view);
  searchAnew();
});
on($("more-found"), "click", () => {
  found.wanted = Math.min(found.wanted * 2, MOST_FOUND);
  search();
});
for (const type of ["focus", "input"]) on($("user"), type, suggestUsers);
on(window, "popstate", () => {
  const next = viewOf(location.search);
  // Going back from a list of similar items must not undo what was liked there.
  const isOtherList = next.user === view.user && subjectOf(next) !== subjectOf(view);
  if (isOtherList && view.opinions.size) next.opinions = view.opinions;
  history.replaceState(null, "", `?${queryOf(next)}`);
  if (model) show(next);
});
ignoreDoubleClicks(".actions button, .chips button");
start();
