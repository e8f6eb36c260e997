// Talks to the server for any page: asks for the API key, and shows what is slow or has failed.
//
//   const load = task((signal) => call("model", { signal }), { done: show });

import { element, on } from "./dom.js";

const SLOW_MS = 1_500;
const TIMEOUT_MS = 15_000;
const KEY_ITEM = "recblend-key"; // in sessionStorage, so that it lasts as long as the tab
const KEY_PATTERN = /^[!-~]+$/;

// The server understood the request and said no, so sending it again would not help.
export class Refusal extends Error {}
class Locked extends Error {}

export const hasKey = () => sessionStorage.getItem(KEY_ITEM) !== null;
export const urlOf = (path) => new URL(`../v1/${path}`, import.meta.url);

// Ids can be numbers too large for JavaScript's.
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context ? context.source : value;

// A GET, or with a body a POST. The message of any error is fit to show.
export async function call(path, { body, signal } = {}) {
  const headers = {
    ...(hasKey() && { authorization: `Bearer ${sessionStorage.getItem(KEY_ITEM)}` }),
    ...(body && { "content-type": "application/json" }),
  };
  let response, text;
  try {
    response = await fetch(urlOf(path), { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
    text = await response.text();
  } catch {
    throw signal?.aborted ? signal.reason : new Error("The server cannot be reached.");
  }
  if (response.status === 401) throw new Locked();
  const answer = parsed(text);
  if (response.ok && answer) return answer;
  const isFinal = response.status < 500 && ![408, 429].includes(response.status);
  if (typeof answer?.detail === "string") throw isFinal ? new Refusal(answer.detail) : new Error(answer.detail);
  throw new Error(`The server, or a proxy in front of it, gave no usable answer (HTTP ${response.status}).`);
}

function parsed(text) {
  try {
    return JSON.parse(text, exactly);
  } catch {
    return null; // such as a proxy's error page
  }
}

// Returns a function that runs `ask(signal)`, and gives its result to `done`. A new run cancels the one before.
// An error goes to `failed`. It is also shown with a way to retry, unless it is a refusal and `failed` is given.
export function task(ask, { done, failed }) {
  let current;
  return async function run() {
    current?.abort();
    const own = (current = new AbortController());
    const timers = [
      setTimeout(() => own === current && setTrouble(run, WAITING), SLOW_MS),
      setTimeout(() => own.abort(new Error(`The server did not answer in ${TIMEOUT_MS / 1000} seconds.`)), TIMEOUT_MS),
    ];
    if (troubles.has(run)) setTrouble(run, WAITING);
    const [outcome] = await Promise.allSettled([ask(own.signal)]);
    timers.forEach(clearTimeout);
    if (own !== current) return;
    const error = outcome.reason;
    setTrouble(run, error instanceof Refusal && failed ? undefined : error);
    if (error) failed?.(error);
    else done(outcome.value);
  };
}

const WAITING = new Error("Waiting for the server…");
const troubles = new Map(); // by task

function setTrouble(run, error) {
  if (error) troubles.set(run, error);
  else troubles.delete(run);
  const errors = [...troubles.values()];
  const failure = errors.find((one) => one !== WAITING && !(one instanceof Locked));
  const shown = failure ?? errors.find((one) => one === WAITING);
  const hadFocus = banner.contains(document.activeElement) || unlock.contains(document.activeElement);
  message.textContent = shown?.message ?? "";
  banner.hidden = !shown;
  banner.classList.toggle("failed", Boolean(failure));
  retry.hidden = !failure;
  if (error instanceof Locked) askForKey(hasKey() ? "That is not the key." : "");
  else if (!errors.some((one) => one instanceof Locked)) unlock.hidden = true;
  if (hadFocus && unlock.hidden) main.focus({ preventScroll: true });
}

function retryAll() {
  for (const run of [...troubles.keys()]) run();
}

function askForKey(complaint) {
  keyProblem.textContent = complaint;
  unlock.hidden = false;
  keyField.select();
}

const main = document.querySelector("main");
const message = element("span", { role: "alert" });
const retry = element("button", { onclick: retryAll }, "Try again");
const banner = element("div", { id: "trouble", hidden: "" }, message, retry);
const keyField = element("input", { id: "key", type: "password", autocomplete: "off", required: "" });
const keyProblem = element("p", { class: "problem", role: "alert" });
const unlock = element(
  "form",
  { id: "unlock", class: "panel", hidden: "" },
  element("label", { for: "key" }, "This server needs its API key"),
  element("div", { class: "row" }, keyField, element("button", {}, "Open")),
  keyProblem,
);
main.tabIndex = -1;
main.before(unlock, banner);

on(unlock, "submit", () => {
  const key = keyField.value.trim();
  if (!KEY_PATTERN.test(key)) return askForKey("That is not the key: a key has only ASCII letters, digits and signs.");
  sessionStorage.setItem(KEY_ITEM, key);
  retryAll();
});
