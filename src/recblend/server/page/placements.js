// What each placement needs, and the request that a view stands for.

import { hasKey, urlOf } from "./api.js";
import { SUGGESTED } from "./view.js";

// `context` names its items, `single` says that it takes just one, and `needs` asks for them.
export const PLACEMENTS = {
  "for-you": { label: "For you" },
  similar: { label: "Similar", heading: "Similar to", context: "On the page", single: true, needs: "the item on the page" },
  "bought-together": {
    label: "Bought together",
    heading: "Bought together with",
    context: "On the page",
    single: true,
    needs: "the item on the page",
  },
  basket: { label: "Basket", heading: "To complete the basket", context: "In the basket", needs: "what is in the basket" },
  "buy-again": { label: "Buy again", heading: "Buy again" },
  trending: { label: "Trending", heading: "Trending" },
  rerank: { label: "Rerank", heading: "Reordered", context: "To reorder", needs: "the items to reorder" },
  audience: { label: "Audience", heading: "Most likely to take", context: "The item", single: true, needs: "an item" },
};

// As `{path, body}`, or null while the placement lacks its items.
export function requestOf(view, placement, taste) {
  if (placement.context && !view.context.length) return null;
  if (placement === PLACEMENTS.audience) {
    return { path: `items/${encodeURIComponent(view.context[0])}/audience?k=${view.k}` };
  }
  const number = (name) => Number(view[name] || SUGGESTED[name]);
  const fields = {
    ...(view.user && !view.opinions.size ? { user: view.user } : { history: taste.map(eventOf) }),
    placement: view.placement !== "for-you" && view.placement,
    context: placement.context && view.context,
    where: Object.keys(view.where).length && view.where,
    filter: view.filter.trim(),
    boost: view.boost.trim() && { [view.boost.trim()]: number("factor") },
    pin: view.pin.trim() && { [view.pin.trim()]: number("rank") },
    at_most: view.cap && { [view.cap]: number("most") },
    diversity: Number(view.diversity),
    include_seen: Boolean(view.seen),
    k: view.k,
    explain: true,
    details: true,
  };
  return { path: "recommendations", body: Object.fromEntries(Object.entries(fields).filter(([, value]) => value)) };
}

function eventOf({ item, rating, weight, timestamp, opinion, isOwn }) {
  if (isOwn) return opinion === "like" ? item : { item, weight: -1 };
  return { item, rating, weight, timestamp };
}

// For a POSIX shell. The key itself is never shown.
export function curlOf({ path, body }) {
  const quoted = (text) => `'${String(text).replaceAll("'", "'\\''")}'`;
  const parts = [
    `curl ${quoted(urlOf(path))}`,
    hasKey() && '-H "Authorization: Bearer $RECBLEND_API_KEY"',
    body && "-H 'Content-Type: application/json'",
    body && `-d ${quoted(JSON.stringify(body))}`,
  ];
  return parts.filter(Boolean).join(" \\\n  ");
}
