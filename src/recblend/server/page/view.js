// Everything that the explorer shows is a function of its view, and the view lives in the URL.

export const PAGE = 10;
export const LONGEST = 100; // the longest list that the server explains

// The fields of the controls' form, with their defaults. Each has its name in the URL.
export const FIELDS = {
  placement: "for-you",
  diversity: "0",
  seen: "",
  filter: "",
  boost: "",
  factor: "",
  pin: "",
  rank: "",
  cap: "",
  most: "",
};
export const SUGGESTED = { factor: 1.5, rank: 1, most: 2 }; // for a rule whose number is left empty
const DEFAULTS = { ...FIELDS, user: "", q: "", k: String(PAGE) };
const OPINIONS = ["like", "dislike", "forget"]; // the last takes an item out of a user's history

export function viewOf(query) {
  const parameters = new URLSearchParams(query);
  const view = Object.fromEntries(Object.entries(DEFAULTS).map(([name, usual]) => [name, parameters.get(name) ?? usual]));
  const opinions = [...parameters].filter(([name]) => OPINIONS.includes(name));
  const facets = [...parameters].filter(([name]) => name.startsWith("where."));
  return {
    ...view,
    k: Math.min(Math.max(Number.parseInt(view.k) || PAGE, 1), LONGEST),
    opinions: new Map(opinions.map(([opinion, item]) => [item, opinion])), // latest last
    context: [...new Set(parameters.getAll("item"))],
    where: Object.fromEntries(facets.map(([name, value]) => [name.slice("where.".length), value])),
  };
}

export function queryOf(view) {
  const changed = Object.keys(DEFAULTS).filter((name) => String(view[name]) !== DEFAULTS[name]);
  return new URLSearchParams([
    ...changed.map((name) => [name, view[name]]),
    ...[...view.opinions].map(([item, opinion]) => [opinion, item]),
    ...view.context.map((item) => ["item", item]),
    ...Object.entries(view.where).map(([column, value]) => [`where.${column}`, value]),
  ]).toString();
}

// A user's events and the view's own opinions, latest last. `events` come from the server, latest first.
export function tasteOf(view, events) {
  const kept = events.toReversed().filter((event) => !view.opinions.has(String(event.item)));
  const added = [...view.opinions].filter(([, opinion]) => opinion !== "forget");
  return [
    ...kept.map((event) => ({ ...event, item: String(event.item), opinion: opinionIn(event) })),
    ...added.map(([item, opinion]) => ({ item, opinion, isOwn: true })),
  ];
}

// A rating that is no like may be a middling one, so it is left to speak for itself.
const opinionIn = ({ liked, rating }) => (liked ? "like" : rating == null ? "dislike" : undefined);
