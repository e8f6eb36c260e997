// Building blocks for any page. Text from the data only ever becomes text nodes and attribute values.

export const $ = (id) => document.getElementById(id);

// `onclick` is a function. An attribute that is null, undefined or false is left out, and so is such a child.
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") made.addEventListener("click", value);
    else if (value != null && value !== false) made.setAttribute(name, value);
  }
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}

export function icon(outline) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", outline);
  svg.append(path);
  return svg;
}

export function on(target, type, act) {
  target.addEventListener(type, (event) => {
    if (type === "submit") event.preventDefault();
    act(event);
  });
}

// Replaces a list's rows. The keyboard's focus stays with its item, or else its place, or else goes to `fallback`.
export function refill(list, rows, fallback) {
  const old = [...list.children];
  const place = old.findIndex((row) => row.contains(document.activeElement));
  const button = [...(old[place]?.querySelectorAll("button") ?? [])].indexOf(document.activeElement);
  list.replaceChildren(...rows);
  if (place < 0) return;
  const same = rows.find((row) => row.dataset.item === old[place].dataset.item);
  const buttons = (same ?? rows[Math.min(place, rows.length - 1)])?.querySelectorAll("button") ?? [];
  (buttons[Math.min(button, buttons.length - 1)] ?? fallback).focus({ preventScroll: true });
}

// Runs `change`, and lets the rows that stay slide to their new places.
export function sliding(list, change) {
  const topOf = (row) => row.offsetTop - list.offsetTop;
  const tops = new Map([...list.children].map((row) => [row.dataset.item, topOf(row)]));
  change();
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  for (const row of list.children) {
    const moved = tops.get(row.dataset.item) - topOf(row);
    const frames = Number.isNaN(moved) ? { opacity: [0, 1] } : { translate: [`0 ${moved}px`, "0 0"] };
    row.animate(frames, { duration: 280, easing: "ease-out" });
  }
}

const DOUBLE_CLICK_MS = 900;
const SAME_SPOT_PX = 8;

// Rows move after a click, so the second half of a double click would hit another item.
export function ignoreDoubleClicks(selector) {
  let last = { time: -Infinity };
  const check = (event) => {
    const isKeyboard = event.detail === 0;
    if (isKeyboard || !event.target.closest(selector)) return;
    const isNear = Math.hypot(event.clientX - last.x, event.clientY - last.y) < SAME_SPOT_PX;
    if (isNear && event.timeStamp - last.time < DOUBLE_CLICK_MS) event.stopPropagation();
    else last = { x: event.clientX, y: event.clientY, time: event.timeStamp };
  };
  document.addEventListener("click", check, { capture: true });
}
