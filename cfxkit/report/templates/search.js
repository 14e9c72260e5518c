"use strict";
// Everything from the run reaches the page through textContent, so it stays text.
const USERS_PER_PAGE = 20;
const FILTERS = ["words", "user", "method", "outcome"];
// Letters that Unicode does not take apart into a plain letter and an accent.
const PLAIN_LETTERS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i", ς: "σ" };
const APOSTROPHES = /['’‘`ʼ]/g;
// These scripts put no spaces between words, so each character counts as a word.
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}]/gu;

const form = document.getElementById("search");
const results = document.getElementById("results");
const count = document.getElementById("count");
const more = document.getElementById("more");
let loading;
let latestSearch = 0;
let found = { users: [], phrases: [], hits: new Set() };

function wordsOf(text) {
  const plain = text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\p{M}/gu, "")
    .replace(/\p{L}/gu, (letter) => PLAIN_LETTERS[letter] ?? letter);
  return plain.replace(UNSPACED, " $& ").match(/[\p{L}\p{N}]+/gu) ?? [];
}

async function unpack() {
  const packed = atob(document.getElementById("index").dataset.packed);
  const bytes = new Uint8Array(packed.length).map((_, at) => packed.charCodeAt(at));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const index = await new Response(stream).json();
  index.cited = index.cited.map(([at, words]) => {
    // Both "schindlers" and "schindler" find "Schindler's List".
    const joined = wordsOf(words.replace(APOSTROPHES, ""));
    return { at, words, wordSet: new Set([...joined, ...wordsOf(words)]) };
  });
  return index;
}

// The positions of the titles and reasons that hold every word of the query.
function hitsFor(query, cited) {
  const words = wordsOf(query.replace(APOSTROPHES, ""));
  const hits = new Set();
  cited.forEach((citation) => {
    const matches = words.length ? words.every((word) => citation.wordSet.has(word)) : citation.words.includes(query);
    if (matches) hits.add(citation.at);
  });
  return hits;
}

function add(parent, tag, text, className) {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  if (className) child.className = className;
  return child;
}

// Where the sentence leaves something out, a list of everything follows it. It is open if the match is in there.
function addCitations(parent, text, groups) {
  const unnamed = groups.flatMap(([, positions]) => positions).filter((at) => !text.includes(found.phrases[at]));
  if (!unnamed.length) return;
  const details = add(parent, "details", "", "note");
  details.open = unnamed.some((at) => found.hits.has(at));
  add(details, "summary", "All items and reasons");
  for (const [heading, positions] of groups) {
    const line = add(details, "div", `${found.phrases[heading]}: `);
    positions.forEach((at, place) => {
      if (place > 0) line.append(", ");
      add(line, found.hits.has(at) ? "mark" : "span", found.phrases[at]);
    });
  }
}

function showMore() {
  const { phrases } = found;
  const shown = results.querySelectorAll("h3").length;
  for (const [user, cohort, explanations] of found.users.slice(shown, shown + USERS_PER_PAGE)) {
    add(results, "h3", cohort === "all" ? `User ${user}` : `User ${user} (${cohort})`);
    let list;
    let lastHeading;
    for (const [heading, method, outcome, parts, notes, groups] of explanations) {
      if (heading !== lastHeading) {
        if (phrases[heading]) add(results, "h4", phrases[heading]);
        list = add(results, "dl", "");
        lastHeading = heading;
      }
      const tag = add(add(list, "dt", phrases[method]), "span", phrases[outcome], "tag");
      tag.dataset.kind = phrases[outcome];
      const entry = add(list, "dd", "");
      const text = parts.map((at) => phrases[at]).join("");
      add(entry, "div", text, "sentence");
      notes.forEach((note) => add(entry, "div", phrases[note], "note"));
      addCitations(entry, text, groups);
    }
  }
  more.hidden = shown + USERS_PER_PAGE >= found.users.length;
}

function showCount(filters, searchedUsers) {
  const number = (value) => value.toLocaleString("en");
  const total = found.users.reduce((sum, [, , explanations]) => sum + explanations.length, 0);
  const users = `${number(found.users.length)} of ${number(searchedUsers)} users`;
  count.textContent = total === 1 ? `1 explanation for ${users} matches.` : `${number(total)} explanations for ${users} match.`;
  if (filters.words.trim() && !total) count.textContent += " Only whole words of one title or reason match.";
}

async function search() {
  const thisSearch = ++latestSearch;
  loading ??= unpack();
  const { users, cited, phrases } = await loading;
  if (thisSearch !== latestSearch) return;

  const filters = Object.fromEntries(FILTERS.map((name) => [name, form.elements[name].value]));
  const query = filters.words.trim();
  const wantedUser = filters.user.trim();
  const hits = query ? hitsFor(query, cited) : new Set();
  const fits = ([, method, outcome, , , groups]) => {
    if (filters.method && phrases[method] !== filters.method) return false;
    if (filters.outcome && phrases[outcome] !== filters.outcome) return false;
    return !query || groups.some(([, positions]) => positions.some((at) => hits.has(at)));
  };
  const matching = users
    .filter(([user]) => !wantedUser || user === wantedUser)
    .map(([user, cohort, explanations]) => [user, cohort, explanations.filter(fits)])
    .filter(([, , explanations]) => explanations.length);
  found = { users: matching, phrases, hits };
  showCount(filters, users.length);
  results.replaceChildren();
  showMore();
  history.replaceState(filters, "");
}

// After Back or a reload, the filters and the list both come from the history entry. The form has
// autocomplete="off", or the browser would restore the filters alone.
if (history.state) {
  for (const name of FILTERS) form.elements[name].value = history.state[name];
  search();
}

form.hidden = false;
form.addEventListener("input", search);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
more.addEventListener("click", showMore);

// Paper cannot be clicked, so folded parts are opened for printing.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  folded.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});
