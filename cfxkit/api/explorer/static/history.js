// The history's items, with their influence on the chosen item and a tick for each.
import { choose, chosen } from "./address.js";
import { get, update } from "./answers.js";
import { byId, count, make, titleOf } from "./elements.js";

const MOST_ROWS = 500;
let entries = [];
let explained = null;

export function showHistory(person, item) {
  const question = { user: person.user, item };
  const ask = () => (item === null ? {} : get("influence", question));
  const show = (influences) => {
    explained = item;
    entries = person.history.map((entry, place) => ({
      ...entry,
      place,
      title: titleOf(person, entry.item),
      influence: Object.hasOwn(influences, entry.item) ? influences[entry.item] : null,
    }));
    draw();
  };
  update(byId("history"), question, ask, show, () => show({}));
}

export function showTicks() {
  const gone = new Set(chosen().without);
  for (const box of byId("history").querySelectorAll("input")) box.checked = !gone.has(box.value);
}

const plain = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f'’]/g, "").toLowerCase();

function draw() {
  const order = byId("order").value;
  const wanted = byId("find").value.trim();
  const words = plain(wanted).split(/\s+/);
  const found = entries.filter(({ item, title }) => item === wanted || words.every((word) => plain(title).includes(word)));
  found.sort((first, second) => second[order] - first[order]);
  const largest = (name) => entries.reduce((top, entry) => Math.max(top, Math.abs(entry[name])), 0) || 1;
  const scales = { influence: largest("influence"), popularity: largest("popularity") };
  byId("history").replaceChildren(...found.slice(0, MOST_ROWS).map((entry, at) => row(entry, at === 0, scales)));
  byId("unlisted").hidden = found.length <= MOST_ROWS;
  byId("unlisted").textContent = `The first ${MOST_ROWS} of ${count(found.length)} items. Use Find for the others.`;
  showTicks();
}

function row({ item, title, influence, popularity }, isFirst, scales) {
  const box = make("input", { type: "checkbox", value: item, tabIndex: isFirst ? 0 : -1 });
  const signed = influence?.toLocaleString("en", { signDisplay: "always", maximumSignificantDigits: 2 });
  return make("tr", {},
    make("td", {}, make("label", { className: "tick" }, box, make("span", {}, title))),
    measure(signed ?? "-", Math.abs(influence) / scales.influence, influence < 0 ? "negative" : ""),
    measure(`${(100 * popularity).toFixed(1)}%`, popularity / scales.popularity, "plain"));
}

function measure(text, share, style) {
  const bar = make("span", { className: `bar ${style}` });
  bar.style.width = `${100 * share}%`;
  return make("td", {}, text, bar);
}

byId("order").onchange = draw;
byId("find").oninput = draw;
byId("reset").onclick = () => choose({ without: null });
// The explained item stays the same, so that the rows keep their order while they are being unticked.
byId("history").onchange = ({ target }) => {
  const without = chosen().without.filter((item) => item !== target.value);
  if (!target.checked) without.push(target.value);
  choose({ item: chosen().item ?? explained, without });
};
// The table is one stop for the Tab key, however long it is.
byId("history").onkeydown = (event) => {
  const current = event.target.closest("tr");
  const neighbours = { ArrowDown: current.nextElementSibling, ArrowUp: current.previousElementSibling };
  const next = neighbours[event.key]?.querySelector("input");
  if (!next) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
};
