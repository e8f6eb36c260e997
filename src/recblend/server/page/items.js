// How an item is shown: its title and facts, why it is listed, and its buttons.

import { element, icon } from "./dom.js";

const SHARE_KINDS = ["collaborative", "content", "popularity"];
const FACTS_SHOWN = 5;
export const ICONS = {
  thumb: "M7 11v9H3v-9zM7 11l4-8c2 0 3 1.3 2.6 3.2L13 9.5h6a2 2 0 0 1 2 2.4l-1.3 6.5a2 2 0 0 1-2 1.6H7",
  similar: "M4 9.5c3-4 5-2 8-.5s5 2.5 8-1M4 16.5c3-4 5-2 8-.5s5 2.5 8-1",
  plus: "M12 5v14M5 12h14",
  cross: "M6 6l12 12M18 6L6 18",
};

export const nameOf = (item) => item.title ?? `Item ${item.item}`;

export function iconButton(kind, label, outline, onclick, isPressed) {
  const attributes = { class: kind, title: label, "aria-label": label, "aria-pressed": isPressed?.toString(), onclick };
  return element("button", attributes, icon(outline));
}

// Shows the values of `columns`, and the named values of `ruleColumns`, by which a reader can check a rule.
export function description(item, columns, ruleColumns = []) {
  const valueOf = (column) => item.details?.[column];
  const values = columns.flatMap((column) => [valueOf(column) ?? []].flat()).flatMap((value) => String(value).split("|"));
  const named = ruleColumns.filter((column) => valueOf(column) !== item.title).map((column) => `${column}: ${valueOf(column) ?? "none"}`);
  const facts = [...values.filter(Boolean).slice(0, FACTS_SHOWN), ...named, `id ${item.item}`];
  return element(
    "div",
    { class: "description" },
    element("p", { class: "title" }, nameOf(item)),
    element("p", { class: "facts" }, facts.join(" · ")),
    item.explanation && why(item.explanation),
  );
}

// The kind of reason, and its sentence with the user's own items set off.
function why({ reason, because, kind, rule }) {
  const pieces = [];
  let rest = reason;
  for (const item of because) {
    const name = String(item.title ?? item.item);
    const at = rest.indexOf(` ${name}`) + 1;
    if (!at) continue;
    pieces.push(rest.slice(0, at), element("b", {}, name));
    rest = rest.slice(at + name.length);
  }
  return element(
    "p",
    { class: "why" },
    element("span", { class: "tag", title: "The kind of reason" }, kind),
    rule && element("span", { class: "tag rule", title: "The rule that moved it" }, rule),
    ...pieces,
    rest,
  );
}

// Each kind's share of what raised the score.
export function shares({ explanation, score }) {
  const amounts = SHARE_KINDS.map((kind) => [kind, Math.max(explanation?.parts[kind] ?? 0, 0)]);
  const total = amounts.reduce((sum, [, amount]) => sum + amount, 0);
  const shown = amounts.map(([kind, amount]) => [kind, Math.round((100 * amount) / total)]).filter(([, share]) => share);
  if (!shown.length) return element("div", { class: "shares figures" }, score != null && `score ${score.toPrecision(3)}`);
  const label = shown.map(([kind, share]) => `${share}% ${kind}`).join(", ");
  const segments = shown.map(([kind, share]) => {
    const segment = element("span", { class: kind });
    segment.style.flexGrow = share;
    return segment;
  });
  return element(
    "div",
    { class: "shares", role: "img", "aria-label": label, title: `${label}\n${explanation.signals}` },
    element("div", { class: "bar" }, ...segments),
    element("div", { class: "figures" }, ...shown.map(([kind, share]) => element("span", { class: kind }, `${share}%`))),
  );
}

// An item in the taste or the context. Its name leads to similar items.
export function chip(item, { kind, note, onSimilar, onRemove }) {
  const name = nameOf(item);
  const opinion = { like: "Liked", dislike: "Did not like" }[kind];
  const label = [opinion, name, note].filter(Boolean).join(" ");
  return element(
    "li",
    { class: kind, "data-item": item.item },
    element(
      "button",
      { class: "name", title: `Similar to ${name}`, "aria-label": `${label}. Show similar items`, onclick: onSimilar },
      opinion && icon(ICONS.thumb),
      element("span", {}, name),
      note && element("small", {}, note),
    ),
    iconButton("remove", `Remove ${name}`, ICONS.cross, onRemove),
  );
}
