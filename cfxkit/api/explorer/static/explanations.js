// What each of the run's methods says about the chosen item.
import { choose, chosen } from "./address.js";
import { post, update } from "./answers.js";
import { byId, make, note, rankLine, tag, titleOf, warning } from "./elements.js";

let cards = new Map();

export function prepareCards(methods) {
  cards = new Map(methods.map((method) => [method, make("article", {}, make("h3", {}, method))]));
  byId("methods").replaceChildren(...cards.values());
  byId("no-methods").hidden = methods.length > 0;
}

export function showExplanations(person, item, without) {
  const question = { user: person.user, item, without };
  const standing = byId("standing");
  const askRank = () => item !== null && post("rank", question);
  let earlier = update(standing, question, askRank, (answer) => standing.replaceChildren(answer ? rankLine(answer) : ""));
  for (const [method, card] of cards) {
    // The server answers one question at a time, so it is spared those that are outdated by their turn.
    const before = earlier;
    const ask = async (isCurrent) => {
      await before;
      return isCurrent() && post("why", { ...question, method });
    };
    const fail = (text) => card.replaceChildren(make("h3", {}, method), warning(text));
    earlier = update(card, question, ask, (row) => card.replaceChildren(...contents(person, row)), fail);
  }
}

/** For a run whose recommender cannot be loaded. */
export function showStoredExplanations(person) {
  byId("methods").replaceChildren(...person.explanations.map((row) => make("article", {}, ...contents(person, row))));
}

/** Adds an explanation's items to the unticked ones, and keeps its item in view. */
export function untickButton(row) {
  if (!row.removed.length) return null;
  const onclick = () => {
    choose({ item: row.recommended, without: [...new Set([...chosen().without, ...row.removed])] });
    byId("list-title").focus();
  };
  return make("button", { onclick }, row.removed.length > 1 ? `Untick these ${row.removed.length} items` : "Untick this item");
}

function contents(person, row) {
  const parts = [
    make("h3", {}, `${row.method} `, tag(outcome(row))),
    make("p", {}, row.text),
    popularity(person, row),
    person.recommendations && untickButton(row),
    ...filterAccounts(person, row),
  ];
  return parts.filter(Boolean);
}

function outcome(row) {
  if (row.status === "error") return "error";
  if (row.status !== "found") return "no explanation";
  if (row.holds === null) return "unchecked";
  return row.holds ? "holds" : "fails its check";
}

function popularity(person, row) {
  const removed = new Set(row.removed);
  const cited = person.history.filter(({ item }) => removed.has(item));
  if (!cited.length) return null;
  const mean = (entries) => (100 * entries.reduce((sum, entry) => sum + entry.popularity, 0) / entries.length).toFixed(1);
  return make("p", { className: "note" }, `Popularity ${mean(cited)}%, against the history's ${mean(person.history)}%.`);
}

function filterAccounts(person, row) {
  const accounted = new Set(row.filters.flatMap(({ dropped }) => dropped.map(({ item }) => item)));
  const others = row.filtered.filter((item) => !accounted.has(item)).map((item) => ({ item }));
  const accounts = [...row.filters];
  if (others.length) accounts.push({ filter: "filters", dropped: others });
  return accounts.flatMap(({ filter, profile, dropped }) => [
    profile && make("h4", {}, "The LLM's profile"),
    profile && make("blockquote", {}, profile),
    make("h4", {}, `Set aside by ${filter}`),
    make("ol", {}, ...dropped.map((drop) => droppedItem(person, drop))),
  ]);
}

function droppedItem(person, { item, shift, profile }) {
  return make("li", {},
    titleOf(person, item),
    shift == null ? null : note(`shift ${shift.toFixed(3)}`),
    profile && make("details", {}, make("summary", {}, "The profile without it"), make("blockquote", {}, profile)));
}
