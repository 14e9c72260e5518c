// Draws the page that the address describes. A control only changes the address.
import { chooseUser, chosen } from "./address.js";
import { get, update } from "./answers.js";
import { byId, count, make } from "./elements.js";
import { prepareCards, showExplanations, showStoredExplanations } from "./explanations.js";
import { showHistory, showTicks } from "./history.js";
import { firstListed, markChosen, showList } from "./list.js";
import { prepareRankings, showRankings } from "./reasons.js";
import { clearSearch, showWhyNot } from "./why-not.js";

let run = null;
let firstUser = null;
let person = null;
let latestDrawing = 0;

function complain(text) {
  byId("problem").textContent = text;
  byId("problem").hidden = !text;
}

function showPerson(answer) {
  person = answer;
  complain(answer.notes.join(" "));
  const cohort = answer.cohort === "all" ? "" : `, in the cohort ${answer.cohort}`;
  byId("about").textContent = `${count(answer.history.length)} items in the history${cohort}`;
  byId("find").value = "";
  byId("list-pane").hidden = !answer.recommendations;
  byId("why-not-pane").hidden = !answer.recommendations;
  byId("view").hidden = false;
  clearSearch();
  prepareCards(run.explaining);
  prepareRankings(answer, run);
}

function showNobody(text) {
  person = null;
  byId("view").hidden = true;
  byId("about").textContent = "";
  complain(text);
}

async function draw() {
  const drawing = ++latestDrawing;
  const { user: givenUser, item: givenItem, whyNot, without } = chosen();
  const user = givenUser ?? firstUser;
  byId("user").value = user;
  await update(byId("view"), user, () => get("user", { user }), showPerson, showNobody);
  if (drawing !== latestDrawing || !person) return;

  showRankings();
  showTicks();
  if (!person.recommendations) {
    showStoredExplanations(person);
    showHistory(person, null);
    return;
  }
  const listed = showList(person, without);
  showWhyNot(person, whyNot, without);
  if (givenItem === null) await listed;
  if (drawing !== latestDrawing) return;

  const item = givenItem ?? firstListed();
  showHistory(person, item);
  showExplanations(person, item, without);
  await listed;
  if (drawing === latestDrawing) markChosen(item);
}

const offerUsers = (users) => byId("users").replaceChildren(...users.map((value) => make("option", { value })));

function start([answer, users]) {
  run = answer;
  firstUser = users[0];
  offerUsers(users);
  document.title = `${run.name}: cfxkit explorer`;
  byId("run").textContent = `${run.name}: why ${run.recommender} recommends what it does`;
  addEventListener("popstate", draw);
  draw();
}

byId("pick").onsubmit = (event) => {
  event.preventDefault();
  chooseUser(byId("user").value);
};
byId("user").oninput = ({ target }) => {
  const typed = target.value;
  update(byId("users"), typed, () => get("users", { start: typed }), offerUsers, complain);
};
update(byId("run"), "run", () => Promise.all([get("run"), get("users")]), start, complain);
