// Everything from the run reaches the page as a text node, so it stays text.
const MOST_ROWS = 500;
const CHECKS = { exact: "checked exactly", retrained: "checked by fine-tuning", refit: "checked by refit" };
const $ = (id) => document.getElementById(id);
const turns = new Map();
const token = new URLSearchParams(location.search).get("token") ?? "";
let run, person, gone = new Set();

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child != null));
  return element;
}

function tag(kind) {
  const element = make("span", { className: "tag" }, kind);
  element.dataset.kind = kind;
  return element;
}

const note = (text) => make("span", { className: "note" }, text);
const titleOf = (item) => (Object.hasOwn(person.titles, item) && person.titles[item]) || `item ${item}`;
const complain = (text) => Object.assign($("problem"), { textContent: text, hidden: !text });

/** Calls `show` with the answer, unless a later question on the same topic has been asked meanwhile. */
async function ask(topic, path, body, show, fail = complain) {
  const turn = Symbol();
  turns.set(topic, turn);
  let response, answer;
  try {
    const headers = { Authorization: `Bearer ${encodeURIComponent(token)}`, "Content-Type": "application/json" };
    response = await fetch(`api/${path}`, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
    answer = await response.json();
  } catch {
    answer = { error: response ? `The explorer failed with status ${response.status}.` : "The explorer has stopped." };
  }
  if (turns.get(topic) === turn) answer.error ? fail(answer.error) : show(answer);
}

function movement(rank, former) {
  if (former === rank) return null;
  return note(former ? `${former > rank ? "▲" : "▼"} was ${former}` : "▲ new");
}

function showList(listed, formerRanks, exact) {
  const kind = exact ? "exact" : "estimated";
  $("evidence").textContent = $("evidence").dataset.kind = kind;
  const names = listed.items.map((item, at) => listed.titles[at] || `item ${item}`);
  $("list").replaceChildren(...names.map((name, at) => {
    const moved = movement(listed.ranks[at], formerRanks[at]);
    return make("li", { value: listed.ranks[at] }, make("span", { className: moved ? "moved" : "" }, name), moved);
  }));
  const how = { refit: " Estimated by refitting only this user.", estimated: " Estimated from influence." };
  let first = formerRanks[0] === 1 ? "the first stays" : `the first is now ${names[0]}`;
  if (listed.ranks.filter((rank) => rank === 1).length !== 1) first = "no single item is first";
  const change = gone.size
    ? `Without ${gone.size > 3 ? `${gone.size} items` : [...gone].map(titleOf).join(" and ")}, ${first}.${how[listed.evidence] ?? ""}`
    : "With the whole history.";
  $("change").textContent = [change, ...listed.notes].join(" ");
}

function remove(items) {
  gone = new Set(items);
  for (const box of $("history").querySelectorAll("input")) box.checked = !gone.has(box.value);
  ask("what-if", "what-if", { user: person.user, without: [...gone] }, (answer) => {
    complain("");
    showList(answer.recommendations, answer.former_ranks, answer.exact);
  });
}

function measure(text, share, style) {
  const bar = make("span", { className: `bar ${style}` });
  bar.style.width = `${100 * share}%`;
  return make("td", {}, text, bar);
}

function showHistory() {
  const [order, wanted] = [$("order").value, $("find").value.trim().toLowerCase()];
  const entries = person.history.map((entry, place) => ({ ...entry, place }));
  const most = (name) => entries.reduce((top, entry) => Math.max(top, Math.abs(entry[name])), 0) || 1;
  const [influence, popularity] = [most("influence"), most("popularity")];
  const found = entries.filter(({ item }) => item === wanted || titleOf(item).toLowerCase().includes(wanted));
  found.sort((a, b) => b[order] - a[order]);
  $("history").replaceChildren(...found.slice(0, MOST_ROWS).map((entry, at) => {
    const box = make("input", { type: "checkbox", value: entry.item, checked: !gone.has(entry.item), tabIndex: at ? -1 : 0 });
    const size = Math.abs(entry.influence) / influence;
    const signed = entry.influence?.toLocaleString("en", { signDisplay: "always", maximumSignificantDigits: 2 });
    return make("tr", {},
      make("td", {}, make("label", { className: "tick" }, box, make("span", {}, titleOf(entry.item)))),
      measure(signed ?? "-", size, entry.influence < 0 ? "negative" : ""),
      measure(`${(100 * entry.popularity).toFixed(1)}%`, entry.popularity / popularity, "plain"));
  }));
  $("unlisted").hidden = found.length <= MOST_ROWS;
  $("unlisted").textContent = `The first ${MOST_ROWS} of ${found.length} items. Use Find for the others.`;
}

function tryButton(row) {
  if (!row.removed.length || !person.recommendations) return null;
  const onclick = () => { remove(row.removed); $("list-title").focus(); };
  return make("button", { onclick }, row.removed.length > 1 ? `Untick these ${row.removed.length} items` : "Untick this item");
}

function filterAccounts(row) {
  const accounted = new Set(row.filters.flatMap(({ dropped }) => dropped.map(({ item }) => item)));
  const plain = row.filtered.filter((item) => !accounted.has(item)).map((item) => ({ item }));
  const accounts = [...row.filters, ...(plain.length ? [{ filter: "filters", dropped: plain }] : [])];
  return accounts.flatMap(({ filter, profile, dropped }) => [
    profile && make("h4", {}, "The LLM's profile"),
    profile && make("blockquote", {}, profile),
    make("h4", {}, `Set aside by ${filter}`),
    make("ol", {}, ...dropped.map((drop) => make("li", {},
      titleOf(drop.item),
      drop.shift == null ? null : note(`shift ${drop.shift.toFixed(3)}`),
      drop.profile && make("details", {}, make("summary", {}, "The profile without it"), make("blockquote", {}, drop.profile))))),
  ]);
}

function methodCard(row) {
  const outcome = row.holds == null ? (row.removed.length ? "unchecked" : "no explanation") : row.holds ? "holds" : "fails its check";
  const mean = (entries) => `${((100 * entries.reduce((sum, own) => sum + own.popularity, 0)) / entries.length).toFixed(1)}%`;
  const removed = new Set(row.removed);
  const members = person.history.filter(({ item }) => removed.has(item));
  const fit = `Popularity ${mean(members)}, against the history's ${mean(person.history)}`;
  return make("article", {},
    make("h3", {}, `${row.method} `, tag(outcome)),
    make("p", {}, row.text),
    members.length ? make("p", { className: "note" }, [fit, CHECKS[row.evidence]].filter(Boolean).join("; ") + ".") : null,
    tryButton(row),
    ...filterAccounts(row));
}

function rankingCard(row) {
  const [list, status] = [make("ol", {}), make("p", { className: "note", role: "status" })];
  const show = (own) => {
    status.textContent = own.text;
    list.replaceChildren(...(own.status === "found" ? own.ranking : []).map((item, at) => {
      const moved = row.status === "found" ? movement(at + 1, row.ranking.indexOf(item) + 1) : null;
      return make("li", {},
        make("span", { className: moved ? "moved" : "" }, titleOf(item)),
        row.positives.includes(item) ? note("★ chosen later") : null,
        moved,
        Object.hasOwn(own.support, item) ? make("small", {}, own.support[item]) : null);
    }));
  };
  const reasons = make("fieldset", { disabled: !run.editable.includes(row.method) }, make("legend", {}, "Reasons"));
  const addReason = (text) => reasons.append(make("label", { className: "tick" },
    make("input", { type: "checkbox", checked: true, value: text }), make("span", {}, text)));
  const rerank = () => {
    const chosen = [...reasons.querySelectorAll(":checked")].map((box) => box.value);
    status.textContent = "Ranking…";
    const fail = (text) => { status.textContent = text; list.replaceChildren(); };
    ask(`rank ${row.method}`, "rerank", { user: row.user, method: row.method, reasons: chosen }, show, fail);
  };
  const fresh = make("input", { required: true, maxLength: 1000, autocomplete: "off" });
  const onsubmit = (event) => { event.preventDefault(); addReason(fresh.value); fresh.value = ""; rerank(); };
  const adding = make("form", { className: "controls", onsubmit, hidden: reasons.disabled },
    make("label", { className: "wide" }, "Add a reason", fresh), make("button", {}, "Add"));
  reasons.onchange = rerank;
  row.reasons.forEach(addReason);
  show(row);
  return make("article", {}, make("h3", {}, row.method), status, make("div", { className: "columns" },
    make("div", {}, reasons, adding), make("div", {}, make("h4", {}, "Ranking"), list)));
}

function showUser(answer) {
  [person, gone] = [answer, new Set()];
  turns.clear();
  complain(answer.notes.join(" "));
  $("user").value = answer.user;
  const cohort = answer.cohort === "all" ? "" : `, in the cohort ${answer.cohort}`;
  $("about").textContent = `${answer.history.length} items in the history${cohort}`;
  $("list-pane").hidden = !answer.recommendations;
  if (answer.recommendations) showList(answer.recommendations, answer.recommendations.ranks, true);
  $("why-not-answer").replaceChildren();
  $("find").value = "";
  showHistory();
  $("methods").replaceChildren(...answer.explanations.map(methodCard));
  $("rankings").replaceChildren(...answer.rankings.map(rankingCard));
  $("view").hidden = false;
}

const query = (values) => new URLSearchParams(values).toString();
const load = (user) => ask("user", `user?${query({ user })}`, null, showUser, (text) => { $("view").hidden = true; complain(text); });
const offer = (users) => $("users").replaceChildren(...users.map((value) => make("option", { value })));
const start = () => ask("users", "users", null, (users) => {
  offer(users);
  load(new URLSearchParams(location.search).get("user") ?? users[0]);
});

$("pick").onsubmit = (event) => {
  event.preventDefault();
  history.pushState(null, "", `?${query({ token, user: $("user").value })}`);
  load($("user").value);
};
$("user").oninput = () => ask("users", `users?${query({ start: $("user").value })}`, null, offer);
$("order").onchange = $("find").oninput = showHistory;
$("reset").onclick = () => remove([]);
$("history").onchange = ({ target }) => remove(target.checked ? [...gone].filter((item) => item !== target.value) : [...gone, target.value]);
// The list is one stop for the Tab key, however long it is.
$("history").onkeydown = (event) => {
  const row = event.target.closest("tr");
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key]?.querySelector("input");
  if (!next) return;
  event.preventDefault();
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
};
$("why-not").onsubmit = (event) => {
  event.preventDefault();
  const say = (...parts) => $("why-not-answer").replaceChildren(make("div", {}, ...parts));
  ask("why-not", "why-not", { user: person.user, item: $("wanted").value },
    (row) => say(make("p", {}, row.text), tryButton(row)), (text) => say(make("p", { className: "warning" }, text)));
};
onpopstate = () => { if (new URLSearchParams(location.search).get("user") !== person?.user && !location.hash) start(); };

ask("run", "run", null, (answer) => {
  run = answer;
  document.title = `${run.name}: cfxkit explorer`;
  $("run").textContent = `${run.name}: why ${run.recommender} recommends what it does`;
  start();
});
