// The recommendations, and the edits that they are for.
import { choose } from "./address.js";
import { post, update } from "./answers.js";
import { byId, make, movement, nameOf, titleOf, warning } from "./elements.js";

const ESTIMATES = { refit: "Estimated by refitting only this user.", estimated: "Estimated from influence." };

/** Resolves once the list is drawn. */
export function showList(person, without) {
  showEdits(person, without);
  const whole = { recommendations: person.recommendations, former_ranks: person.recommendations.ranks, exact: true };
  const question = { user: person.user, without };
  const ask = () => (without.length ? post("what-if", question) : whole);
  const fail = (text) => {
    byId("list").replaceChildren();
    byId("change").replaceChildren(warning(text));
  };
  return update(byId("list"), question, ask, (answer) => draw(answer, without.length > 0), fail);
}

export const firstListed = () => byId("list").querySelector("button")?.value ?? null;

export function markChosen(item) {
  for (const button of byId("list").querySelectorAll("button")) button.ariaPressed = String(button.value === item);
}

function draw({ recommendations: listed, former_ranks: formerRanks, exact }, isEdited) {
  const evidence = byId("evidence");
  evidence.textContent = exact ? "exact" : "estimated";
  evidence.dataset.kind = evidence.textContent;
  const names = listed.items.map((item, at) => nameOf(item, listed.titles[at]));
  byId("list").replaceChildren(...listed.items.map((item, at) => {
    const button = make("button", { className: "link", value: item, onclick: () => choose({ item }) }, names[at]);
    return make("li", { value: listed.ranks[at] }, button, movement(listed.ranks[at], formerRanks[at]));
  }));
  let change = formerRanks[0] === 1 ? "The first item stays." : `The first item is now ${names[0]}.`;
  if (listed.ranks.filter((rank) => rank === 1).length !== 1) change = "No single item is first.";
  if (!isEdited) change = "With the whole history. Click an item to see why it is there.";
  byId("change").textContent = [change, ESTIMATES[listed.evidence], ...listed.notes].filter(Boolean).join(" ");
}

function showEdits(person, without) {
  byId("edits-box").hidden = !without.length;
  byId("edits").replaceChildren(...without.map((item) => {
    const title = titleOf(person, item);
    const onclick = () => {
      choose({ without: without.filter((other) => other !== item) });
      byId("list-title").focus();
    };
    return make("li", {}, make("button", { onclick, ariaLabel: `Put back ${title}` }, `${title} ×`));
  }));
}
