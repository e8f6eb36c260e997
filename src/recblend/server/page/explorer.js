// The explorer only reads: likes and dislikes travel as a visitor's history, and are never stored.

import { description, element, icon, nameOf, refill, shares } from "./parts.js";

const PAGE = 10;
const MOST_CHIPS = 8;
const $ = (id) => document.getElementById(id);

let key = "";
let model;
const state = {
  user: null, // whose history `taste` started from
  edited: false,
  taste: new Map(), // by id, latest last
  like: null, // the item whose similar ones are shown
  found: [],
  listed: [],
  next: null,
};

// Ids can be numbers too large for JavaScript's.
const exact = (name, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context ? context.source : value;

async function call(path, body) {
  const headers = { ...(key && { authorization: `Bearer ${key}` }), ...(body && { "content-type": "application/json" }) };
  const response = await fetch(`v1/${path}`, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) });
  if (response.status === 401) {
    $("unlock").hidden = false;
    $("key").focus();
    throw new Error(key ? "That is not the key." : "");
  }
  const answer = JSON.parse(await response.text(), exact);
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

// Wraps a task so that its failure is shown, and so that only its latest run changes the page.
function latest(ask, show) {
  let runs = 0;
  return async (...inputs) => {
    const run = ++runs;
    try {
      const answer = await ask(...inputs);
      if (run !== runs) return;
      $("problem").hidden = true;
      show(answer, ...inputs);
    } catch (error) {
      $("problem").textContent = error instanceof TypeError ? "The server does not answer." : error.message;
      $("problem").hidden = !error.message;
    }
  };
}

function askForList(more) {
  $("list").ariaBusy = "true";
  const chosen = [...$("facets").children].filter((select) => select.value).map(({ name, value }) => [name, value]);
  if (state.like) {
    const query = new URLSearchParams({ k: PAGE, details: true, offset: more ? state.listed.length : 0 });
    for (const condition of chosen) query.append("where", condition.join("="));
    return call(`items/${encodeURIComponent(state.like.item)}/similar?${query}`);
  }
  const history = [...state.taste.values()].map(({ item, rating, weight, timestamp }) => ({ item, rating, weight, timestamp }));
  return call("recommendations", {
    ...(state.user !== null && !state.edited ? { user: state.user } : { history }),
    k: PAGE,
    cursor: more ? state.next : null,
    where: Object.fromEntries(chosen),
    diversity: Number($("diversity").value),
    include_seen: $("seen").checked,
    explain: true,
    details: true,
  });
}

const loadList = latest(askForList, (answer, more) => {
  state.listed = more ? [...state.listed, ...answer.items] : answer.items;
  state.next = answer.next;
  $("list").ariaBusy = "false";
  $("results-heading").textContent = heading();
  $("empty").hidden = state.listed.length > 0;
  $("more").hidden = state.like ? answer.items.length < PAGE : !answer.next;
  $("back").hidden = !state.like;
  $("diversity").disabled = $("seen").disabled = Boolean(state.like);
  const row = (item) =>
    element(
      "li",
      { "data-item": item.item },
      element("span", { class: "rank" }, String(item.rank)),
      description(item, Object.keys(model.facets)),
      shares(item),
      actions(item, true),
    );
  refill($("list"), state.listed.map(row));
});

function heading() {
  if (state.like) return `Similar to ${nameOf(state.like)}`;
  if (state.user === null) return state.taste.size ? "Recommended for you" : "For a visitor who has said nothing yet";
  if (state.edited) return `For user ${state.user}, with your changes`;
  return state.taste.size ? `Recommended for user ${state.user}` : `User ${state.user} has no history: a general list`;
}

const search = latest(
  () => call(`items?${new URLSearchParams({ q: $("search").value, k: 8 })}`),
  (answer) => {
    state.found = answer.items;
    showFound();
  },
);

function showFound() {
  const row = (item) => element("li", {}, description(item, Object.keys(model.facets)), actions(item, false));
  refill($("found"), state.found.map(row));
  $("none-found").hidden = state.found.length > 0;
}

function actions(item, withSimilar) {
  const opinion = state.taste.get(String(item.item))?.liked;
  const button = (kind, label, picture, onclick, more) =>
    element("button", { class: kind, title: label, "aria-label": `${label} ${nameOf(item)}`, onclick, ...more }, icon(picture));
  const vote = (kind, label, liked) =>
    button(kind, label, "thumb", () => judge(item, opinion === liked ? null : liked), { "aria-pressed": opinion === liked });
  const similar = withSimilar ? button("similar", "Similar to", "similar", () => showSimilar(item)) : null;
  return element("div", { class: "actions" }, vote("like", "Like", true), vote("dislike", "Dislike", false), similar);
}

// `liked` is true, false, or null to take an opinion back.
function judge({ item, title }, liked) {
  state.taste.delete(String(item));
  if (liked !== null) state.taste.set(String(item), { item, title, liked, weight: liked ? 1 : -1 });
  state.edited = true;
  changed();
}

function showSimilar(item) {
  state.like = item;
  loadList(false).then(() => $("results").focus());
}

function changed() {
  state.like = null;
  const chip = (item) => {
    const label = `${item.liked ? "Liked" : "Did not like"} ${nameOf(item)}. Remove`;
    const look = { class: item.liked ? "like" : "dislike", "aria-label": label, onclick: () => judge(item, null) };
    return element("li", {}, element("button", look, icon("thumb"), element("span", {}, nameOf(item))));
  };
  const chips = [...state.taste.values()].slice(-MOST_CHIPS).reverse().map(chip);
  const others = state.taste.size - chips.length;
  refill($("taste"), others ? [...chips, element("li", {}, `and ${others.toLocaleString("en")} more`)] : chips);
  $("taste-heading").textContent = state.user === null ? "Your taste" : `User ${state.user}`;
  $("hint").hidden = state.taste.size > 0;
  $("reset").hidden = !state.taste.size && state.user === null;
  showFound();
  loadList(false);
}

function become(user, history) {
  Object.assign(state, { user, edited: false, taste: new Map(history.map((event) => [String(event.item), event])) });
  changed();
}

const pickUser = latest(
  (user) => call(`users/${encodeURIComponent(user)}/history`),
  (answer, user) => become(user, answer.items.reverse()),
);

const suggestUsers = latest(
  () => call(`users?${new URLSearchParams({ q: $("user").value })}`),
  (answer) => $("users").replaceChildren(...answer.users.map((value) => element("option", { value }))),
);

const start = latest(
  () => call("model"),
  (answer) => {
    model = answer;
    const sizes = [[model.items, "items"], [model.users, "users"], [model.events, model.ratings ? "ratings" : "events"]];
    $("about").textContent = [`Model: ${model.model}`, ...sizes.map(([n, what]) => `${n.toLocaleString("en")} ${what}`)].join(" · ");
    const facet = ([name, values]) =>
      element(
        "select",
        { name, "aria-label": `Filter by ${name}` },
        element("option", { value: "" }, `${name}: any`),
        ...values.map((value) => element("option", { value }, value)),
      );
    $("facets").replaceChildren(...Object.entries(model.facets).map(facet));
    $("unlock").hidden = true;
    $("explorer").hidden = false;
    changed();
    search();
  },
);

function on(id, type, act) {
  $(id).addEventListener(type, (event) => {
    if (type === "submit") event.preventDefault();
    act();
  });
}

on("unlock", "submit", () => {
  key = $("key").value.trim();
  start();
});
on("pick", "submit", () => pickUser($("user").value.trim()));
on("reset", "click", () => {
  $("user").value = "";
  become(null, []);
  $("search").focus();
});
on("back", "click", () => showSimilar(null));
on("more", "click", () => loadList(true));
on("search", "input", search);
for (const type of ["focus", "input"]) on("user", type, suggestUsers);
for (const id of ["facets", "diversity", "seen"]) on(id, "change", () => loadList(false));
on("diversity", "input", () => ($("diversity-value").value = Number($("diversity").value).toFixed(1)));
start();
