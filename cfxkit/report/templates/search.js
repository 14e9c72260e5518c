"use strict";
// Everything from the run reaches the page through textContent, so it stays text.
const PAGE = 20;
const [form, results, count, more] = ["search", "results", "count", "more"].map((id) => document.getElementById(id));
let loading, matches = [], turn = 0;

async function unpack() {
  const packed = atob(document.getElementById("index").dataset.packed);
  const bytes = new Uint8Array(packed.length).map((_, at) => packed.charCodeAt(at));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function add(parent, tag, text, className) {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  if (className) child.className = className;
  return child;
}

function showMore() {
  const shown = results.querySelectorAll("h3").length;
  for (const [user, cohort, rows] of matches.slice(shown, shown + PAGE)) {
    add(results, "h3", `User ${user}` + (cohort === "all" ? "" : ` (${cohort})`));
    const list = add(results, "dl", "");
    for (const [method, outcome, text, notes] of rows) {
      add(add(list, "dt", method), "span", outcome, "tag").dataset.kind = outcome;
      const entry = add(list, "dd", text);
      notes.forEach((note) => add(entry, "div", note, "note"));
    }
  }
  more.hidden = shown + PAGE >= matches.length;
}

async function search() {
  const own = ++turn;
  const users = await (loading ??= unpack());
  if (own !== turn) return;
  const value = (name) => form.elements[name].value;
  const words = value("words").toLowerCase().split(/\s+/).filter(Boolean);
  const fits = ([method, outcome, text, notes]) => {
    if (![method, ""].includes(value("method")) || ![outcome, ""].includes(value("outcome"))) return false;
    const haystack = words.length ? [text, ...notes].join(" ").toLowerCase() : "";
    return words.every((word) => haystack.includes(word));
  };
  const wanted = value("user").trim();
  matches = users
    .filter(([user]) => !wanted || user === wanted)
    .map(([user, cohort, rows]) => [user, cohort, rows.filter(fits)])
    .filter(([, , rows]) => rows.length);
  count.textContent = `${matches.length.toLocaleString("en")} of ${users.length.toLocaleString("en")} users match.`;
  results.replaceChildren();
  showMore();
}

form.hidden = false;
form.addEventListener("input", search);
form.addEventListener("submit", (event) => { event.preventDefault(); search(); });
more.addEventListener("click", showMore);
