// Pieces of the page. Text from the data only ever becomes text nodes and attribute values.

const KINDS = ["collaborative", "content", "popularity"];
const ICONS = {
  thumb: "M7 11v9H3v-9zM7 11l4-8c2 0 3 1.3 2.6 3.2L13 9.5h6a2 2 0 0 1 2 2.4l-1.3 6.5a2 2 0 0 1-2 1.6H7",
  similar: "M4 9.5c3-4 5-2 8-.5s5 2.5 8-1M4 16.5c3-4 5-2 8-.5s5 2.5 8-1",
};

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") made.addEventListener("click", value);
    else made.setAttribute(name, value);
  }
  made.append(...children.filter((child) => child != null));
  return made;
}

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export const nameOf = (item) => item.title ?? `Item ${item.item}`;

export function description(item, columns) {
  const values = columns.flatMap((column) => String(item.details?.[column] ?? "").split("|")).filter(Boolean);
  return element(
    "div",
    {},
    element("p", { class: "title" }, nameOf(item)),
    element("p", { class: "facts" }, values.slice(0, 5).join(" · ")),
    item.explanation && why(item.explanation),
  );
}

// The reason, with the user's own items set off.
function why({ reason, because }) {
  const pieces = [];
  let rest = reason;
  for (const item of because) {
    const name = String(item.title ?? item.item);
    const at = rest.indexOf(` ${name}`) + 1;
    if (!at) continue;
    pieces.push(rest.slice(0, at), element("b", {}, name));
    rest = rest.slice(at + name.length);
  }
  return element("p", { class: "why" }, ...pieces, rest);
}

// Each kind's share of what raised the score.
export function shares({ explanation, score }) {
  const amounts = KINDS.map((kind) => [kind, Math.max(explanation?.parts[kind] ?? 0, 0)]);
  const total = amounts.reduce((sum, [, amount]) => sum + amount, 0);
  const shown = amounts.map(([kind, amount]) => [kind, Math.round((100 * amount) / total)]).filter(([, share]) => share);
  if (!shown.length) return element("div", { class: "shares figures" }, `score ${score.toFixed(2)}`);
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

// Replaces a list's rows. Those that stay slide to their new places, and the keyboard keeps its own.
export function refill(list, rows) {
  const old = [...list.children];
  const tops = new Map(old.map((row) => [row.dataset.item, row.offsetTop - list.offsetTop]));
  const focused = old.findIndex((row) => row.contains(document.activeElement));
  const button = [...(old[focused]?.querySelectorAll("button") ?? [])].indexOf(document.activeElement);
  list.replaceChildren(...rows);
  rows[Math.min(focused, rows.length - 1)]?.querySelectorAll("button")[button]?.focus({ preventScroll: true });
  if (list.id !== "list" || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  for (const row of rows) {
    const moved = tops.get(row.dataset.item) - (row.offsetTop - list.offsetTop);
    const frames = Number.isNaN(moved) ? { opacity: [0, 1] } : { translate: [`0 ${moved}px`, "0 0"] };
    row.animate(frames, { duration: 280, easing: "ease-out" });
  }
}
