// Finds an item by its title, and says what keeps it below the first of the list shown.
import { choose } from "./address.js";
import { get, post, update } from "./answers.js";
import { byId, make, nameOf, note, rankLine, warning } from "./elements.js";
import { untickButton } from "./explanations.js";

const MOST_MATCHES = 8;

export function showWhyNot(person, item, without) {
  const part = byId("why-not-answer");
  const question = { user: person.user, item, without };
  const ask = async () => {
    if (item === null) return [];
    const standing = await post("rank", question);
    if (standing.rank === 1) return [rankLine(standing)];
    const explain = (row) => [make("p", {}, row.text), untickButton(row)];
    const reasons = await post("why-not", question).then(explain, (error) => [warning(error.message)]);
    return [rankLine(standing), ...reasons];
  };
  update(part, question, ask, (parts) => part.replaceChildren(...parts.filter(Boolean)));
}

export function clearSearch() {
  byId("wanted").value = "";
  search();
}

function search() {
  const part = byId("matches");
  const text = byId("wanted").value.trim();
  const ask = () => (text ? get("items", { search: text, count: MOST_MATCHES }) : []);
  update(part, text, ask, (matches) => {
    part.replaceChildren(...matches.map(offer));
    if (text && !matches.length) part.append(make("li", {}, note("No item matches.")));
  });
}

function offer({ item, title }) {
  const onclick = () => {
    clearSearch();
    choose({ "why-not": item });
    byId("why-not-answer").focus();
  };
  return make("li", {}, make("button", { className: "link", onclick }, nameOf(item, title)), note(`ID ${item}`));
}

byId("wanted").oninput = search;
byId("why-not").onsubmit = (event) => {
  event.preventDefault();
  search();
};
