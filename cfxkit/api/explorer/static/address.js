// The address holds all that the reader has chosen, so Back, Reload and a copied link show the same page.
const parameters = () => new URLSearchParams(location.search);

export const token = parameters().get("token") ?? "";

/** `reasons` has, by method, the ticked reasons where they are not the run's. */
export function chosen() {
  const given = parameters();
  const reasons = new Map();
  for (const name of given.keys()) {
    if (name.startsWith("reason.")) reasons.set(name.slice("reason.".length), given.getAll(name).filter(Boolean));
  }
  return {
    user: given.get("user"),
    item: given.get("item"),
    whyNot: given.get("why-not"),
    without: [...new Set(given.getAll("without"))],
    reasons,
  };
}

/** Sets some parameters, each to a value, a list of values or null, as a step that Back undoes. */
export function choose(changes, kept = parameters()) {
  for (const [name, values] of Object.entries(changes)) {
    kept.delete(name);
    for (const value of [values ?? []].flat()) kept.append(name, value);
  }
  if (`?${kept}` !== location.search) history.pushState(null, "", `?${kept}`);
  dispatchEvent(new PopStateEvent("popstate"));
}

export const chooseUser = (user) => choose({ user }, new URLSearchParams({ token }));
