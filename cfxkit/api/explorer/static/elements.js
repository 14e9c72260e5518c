// Everything from the run reaches the page as a text node, so it stays text.
export const byId = (id) => document.getElementById(id);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child != null));
  return element;
}

export function tag(kind) {
  const element = make("span", { className: "tag" }, kind);
  element.dataset.kind = kind;
  return element;
}

export const note = (text) => make("span", { className: "note" }, text);
export const warning = (text) => make("p", { className: "warning" }, text);
export const nameOf = (item, title) => title || `item ${item}`;
export const titleOf = (person, item) => nameOf(item, Object.hasOwn(person.titles, item) && person.titles[item]);
export const count = (number) => number.toLocaleString("en");

export function movement(rank, former) {
  if (former === rank) return null;
  if (!former) return note("▲ new");
  return note(`${former > rank ? "▲" : "▼"} was ${count(former)}`);
}

/** For an answer of `/api/rank`. */
export function rankLine({ item, title, rank, former_rank: former }) {
  const name = make("strong", {}, nameOf(item, title));
  return make("p", { className: "rank" }, name, ` is number ${count(rank)}. `, movement(rank, former));
}
