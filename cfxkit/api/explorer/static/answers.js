// Asks the server, and shows which parts of the page are waiting for it.
import { token } from "./address.js";
import { byId, warning } from "./elements.js";

const headers = { Authorization: `Bearer ${encodeURIComponent(token)}`, "Content-Type": "application/json" };
const turns = new WeakMap();

class Refusal extends Error {}

async function request(path, options) {
  const response = await fetch(`api/${path}`, { headers, ...options }).catch(() => {
    throw new Refusal("The explorer has stopped.");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Refusal(answer.error ?? `The explorer failed with status ${response.status}.`);
  return answer;
}

export const get = (path, values = {}) => request(`${path}?${new URLSearchParams(values)}`);
export const post = (path, body) => request(path, { method: "POST", body: JSON.stringify(body) });

/**
 * Brings a part of the page up to date with `question`, unless it shows or awaits that answer already.
 *
 * `ask` fetches the answer and `show` draws it, unless the part has been given another question meanwhile.
 */
export async function update(part, question, ask, show, fail = (text) => part.replaceChildren(warning(text))) {
  const key = JSON.stringify(question);
  if (turns.get(part)?.key === key) return turns.get(part).finished;
  const turn = { key };
  turns.set(part, turn);
  setBusy(part, true);
  turn.finished = (async () => {
    const isCurrent = () => turns.get(part) === turn;
    try {
      const answer = await ask(isCurrent);
      if (isCurrent()) show(answer);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (isCurrent()) fail(error.message);
      turn.key = null; // so that asking again tries again
    } finally {
      if (isCurrent()) setBusy(part, false);
    }
  })();
  return turn.finished;
}

function setBusy(part, busy) {
  part.ariaBusy = String(busy);
  byId("waiting").textContent = document.querySelector("[aria-busy=true]") ? "Working…" : "";
}
