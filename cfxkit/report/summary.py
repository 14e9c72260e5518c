"""A run's results in sentences, the same in the terminal and in the report."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from cfxkit.data.dataset import Dataset
from cfxkit.results.claims import items_explained
from cfxkit.results.records import Explanation, ReasonExplanation, Run, is_accuracy

OUTCOMES = {
    "holds": "The claim passed its check.",
    "fails its check": "The method proposed a set, but its claim did not pass the check.",
    "unchecked": "The method gave a set that was not checked, or that claims no change.",
    "ranked": "The method chose reasons and ranked the candidates.",
    "no explanation": "The method gave no answer.",
    "no recommendation": "The model has nothing to recommend to this user, so there is nothing to explain.",
    "error": "The method failed.",
}


def outcome_of(row: Explanation | ReasonExplanation) -> str:
    if row.status == "error":
        return "error"
    if isinstance(row, Explanation) and row.recommended is None:
        return "no recommendation"
    if row.status != "found":
        return "no explanation"
    if isinstance(row, ReasonExplanation):
        return "ranked"
    return {True: "holds", False: "fails its check", None: "unchecked"}[row.holds]


def outcome_lines(run: Run) -> dict[str, str]:
    """By method, how many of all its answers had each outcome."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in run.explanations:
        counts[row.method][outcome_of(row)] += 1
    units = _units(run)
    lines = {}
    for method, counted in counts.items():
        listed = ", ".join(f"{outcome} {counted[outcome]:,}" for outcome in OUTCOMES if outcome in counted)
        lines[method] = f"{units[method].capitalize()} by outcome: {listed}."
    return lines


def _units(run: Run) -> dict[str, str]:
    """By method, what it has one answer for each of."""
    of_sets = "recommendations" if items_explained(run) > 1 else "users"
    return {row.method: of_sets if isinstance(row, Explanation) else "users" for row in run.explanations}


def missing_accuracy(run: Run) -> str | None:
    """Why the recommender's accuracy was not measured, if it was not."""
    if any(map(is_accuracy, run.metrics)):
        return None
    if run.manifest["config"]["data"].get("split") in (None, "none"):
        return 'To measure the recommender\'s accuracy too, set split = "leave-last" under [data].'
    return "The recommender's accuracy was not measured, as the split left no test items to rank."


def pool_lines(run: Run) -> list[str]:
    lines: dict[str, list[str]] = {}
    for method, pool in run.manifest["reasons"].items():
        line = (
            "{mentions:,} sentences ({sentences:,} distinct) for {interactions:,} training interactions form "
            "{reasons:,} reasons; {noise:.1%} of the sentences are noise."
        ).format(**pool, noise=pool["noise_mentions"] / pool["mentions"])
        failed = f" The source failed for {pool['failures']:,} more." if pool["failures"] else ""
        lines.setdefault(line + failed, []).append(method)
    return [f"{', '.join(methods)}: {line}" for line, methods in lines.items()]


def warnings(run: Run) -> list[str]:
    lines = []
    values = [row.value or 0 for row in run.metrics if is_accuracy(row) and row.metric == "ndcg@10"]
    if len(values) == 2:
        recommender, popularity = values
        if recommender <= popularity:
            lines.append(
                "The recommender is no better than popularity, so its explanations say little about taste."
            )
    unadvised = {row.user for row in run.explanations if outcome_of(row) == "no recommendation"}
    if unadvised:
        lines.append(
            f"The model has no recommendation for {len(unadvised):,} of the users, who count as unexplained."
        )
    return lines + _failure_lines(run)


def explanations_by_user(run: Run) -> dict[str, list[Explanation | ReasonExplanation]]:
    by_user = defaultdict(list)
    for row in run.explanations:
        by_user[row.user].append(row)
    return by_user


def under_headings(
    rows: Sequence[Explanation | ReasonExplanation], top: int, data: Dataset
) -> list[tuple[str, list[Explanation | ReasonExplanation]]]:
    """One user's explanations, by item of the list from the first down. One item needs no heading."""
    if top == 1:
        return [("", list(rows))]
    by_item: dict[tuple[int, int], list[Explanation | ReasonExplanation]] = defaultdict(list)
    others = []
    for row in rows:
        if isinstance(row, Explanation) and row.recommended is not None:
            by_item[row.rank or 1, data.item_index[row.recommended]].append(row)
        else:
            others.append(row)
    groups = [
        (f"{rank}. {data.title(item) or data.label(item)}", by_item[rank, item])
        for rank, item in sorted(by_item, key=lambda key: key[0])
    ]
    if others:
        groups.append(("The list as a whole", others))
    return groups


def sample_explanations(run: Run, users: int) -> dict[str, list[Explanation | ReasonExplanation]]:
    """By user, all their explanations, for a sample in which outcomes are about as common as in the run.

    The users are sorted by their outcomes, and the middle one of each equal part is taken.
    """
    by_user = explanations_by_user(run)

    def outcomes(user: str) -> list[list[str]]:
        by_method = defaultdict(list)
        for row in by_user[user]:
            by_method[row.method].append(outcome_of(row))
        return [sorted(found) for found in by_method.values()]

    ordered = sorted(by_user, key=outcomes)
    count = min(users, len(ordered))
    chosen = {ordered[int((part + 0.5) * len(ordered) / count)] for part in range(count)}
    return {user: rows for user, rows in by_user.items() if user in chosen}


def filter_lines(explanation: Explanation | ReasonExplanation, data: Dataset) -> list[str]:
    """What each filter made of the user."""
    if not isinstance(explanation, Explanation):
        return []
    lines = []
    for account in explanation.filters:
        if account.profile:
            lines.append(f"Profile: {account.profile}")
        dropped = []
        for drop in account.dropped:
            shift = "" if drop.shift is None else f" (shift {drop.shift:.3f})"
            dropped.append(data.label(data.item_index[drop.item]) + shift)
        if dropped:
            lines.append(f"Set aside by {account.filter}: {', '.join(dropped)}.")
    return lines


def llm_lines(run: Run) -> list[str]:
    line = (
        "{}: {calls:,} calls ({failed:,} failed) and {cached:,} cached answers; "
        "{prompt_tokens:,} tokens in, {answer_tokens:,} out."
    )
    return [line.format(model, **usage) for model, usage in run.manifest["llm"].items()]


def _failure_lines(run: Run) -> list[str]:
    failed = [row for row in run.explanations if row.status == "error"]
    counts = Counter(row.method for row in failed)
    units = _units(run)
    return [
        f"{method} failed for {counts[method]:,} of the {units[method]}, which count as unexplained. "
        f"The same command tries them again. User {example.user}: {example.text}"
        for method, example in {row.method: row for row in failed}.items()
    ]
