// The methods that rank a few candidates from reasons, which the reader can edit.
import { choose, chosen } from "./address.js";
import { post, update } from "./answers.js";
import { byId, make, movement, note, titleOf } from "./elements.js";

let cards = [];

export function prepareRankings(person, run) {
  cards = person.rankings.map((row) => rankingCard(person, row, run.editable.includes(row.method)));
  byId("rankings").replaceChildren(...cards.map(({ element }) => element));
  const hasReasons = run.methods.length > run.explaining.length;
  byId("reasons-pane").hidden = !hasReasons;
  byId("reasons-link").hidden = !hasReasons;
  byId("no-rankings").hidden = cards.length > 0;
}

export function showRankings() {
  for (const card of cards) card.show();
}

function rankingCard(person, stored, isEditable) {
  const { user, method } = stored;
  const parameter = `reason.${method}`;
  const ticked = () => chosen().reasons.get(method) ?? stored.reasons;
  // An empty value tells "no reasons" from "the run's reasons".
  const tick = (reasons) => choose({ [parameter]: reasons.length ? reasons : "" });

  const boxes = new Map();
  const fieldset = make("fieldset", { disabled: !isEditable }, make("legend", {}, "Reasons"));
  fieldset.onchange = () => tick([...fieldset.querySelectorAll(":checked")].map((box) => box.value));
  const fresh = make("input", { required: true, maxLength: 1000, autocomplete: "off" });
  const reset = make("button", { type: "button", onclick: () => choose({ [parameter]: null }) }, "Reset reasons");
  const form = make("form", { className: "controls", hidden: !isEditable },
    make("label", { className: "wide" }, "Add a reason", fresh), make("button", {}, "Add"), reset);
  form.onsubmit = (event) => {
    event.preventDefault();
    tick([...new Set([...ticked(), fresh.value])]);
    fresh.value = "";
  };

  const sentence = make("p", { role: "status" });
  const list = make("ol", {});
  const result = make("div", {}, make("h4", {}, "Ranking"), sentence, list);

  function showReasons() {
    const reasons = ticked();
    const offered = new Set([...stored.reasons, ...reasons]);
    for (const [text, box] of boxes) {
      if (offered.has(text)) continue;
      box.parentElement.remove();
      boxes.delete(text);
    }
    for (const text of offered) {
      if (!boxes.has(text)) {
        boxes.set(text, make("input", { type: "checkbox", value: text }));
        fieldset.append(make("label", { className: "tick" }, boxes.get(text), make("span", {}, text)));
      }
      boxes.get(text).checked = reasons.includes(text);
    }
  }

  function draw(row) {
    sentence.textContent = row.text;
    const items = row.status === "found" ? row.ranking : [];
    list.replaceChildren(...items.map((item, at) => make("li", {},
      make("span", {}, titleOf(person, item)),
      stored.positives.includes(item) ? note("★ chosen later") : null,
      stored.status === "found" ? movement(at + 1, stored.ranking.indexOf(item) + 1) : null,
      Object.hasOwn(row.support, item) ? make("small", {}, row.support[item]) : null)));
  }

  function show() {
    showReasons();
    const reasons = ticked();
    const isEdited = JSON.stringify(reasons) !== JSON.stringify(stored.reasons);
    const ask = () => (isEdited ? post("rerank", { user, method, reasons }) : stored);
    const fail = (text) => {
      sentence.textContent = text;
      list.replaceChildren();
    };
    update(result, reasons, ask, draw, fail);
  }

  const favourite = titleOf(person, stored.recommender_ranking[0]);
  const element = make("article", {},
    make("h3", {}, method),
    make("p", { className: "note" }, `Of these ${stored.candidates.length} candidates, the recommender puts ${favourite} first.`),
    make("div", { className: "halves" }, make("div", {}, fieldset, form), result));
  return { element, show };
}
