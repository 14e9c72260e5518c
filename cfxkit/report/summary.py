"""A run's results in sentences, the same in the terminal and in the report."""

from collections import Counter, defaultdict

from cfxkit.data.dataset import Dataset
from cfxkit.results.records import Explanation, ReasonExplanation, Run, is_accuracy

OUTCOMES = {
    "holds": "The claim passed its check.",
    "fails its check": "The method proposed a set, but its claim did not pass the check.",
    "unchecked": "The method gave a set that was not checked, or that claims no change.",
    "ranked": "The method chose reasons and ranked the candidates.",
    "no explanation": "The method gave no answer for this user.",
    "no recommendation": "The model has nothing to recommend to this user, so there is nothing to explain.",
    "error": "The method failed for this user.",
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
    """By method, how many of all the users had each outcome."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in run.explanations:
        counts[row.method][outcome_of(row)] += 1
    return {
        method: ", ".join(f"{outcome} {counted[outcome]:,}" for outcome in OUTCOMES if outcome in counted)
        for method, counted in counts.items()
    }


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


def sample_explanations(run: Run, users: int) -> dict[str, list[Explanation | ReasonExplanation]]:
    """By user, each method's explanation, for a sample in which outcomes are about as common as in the run.

    The users are sorted by their outcomes, and the middle one of each equal part is taken.
    """
    by_user: dict[str, list[Explanation | ReasonExplanation]] = defaultdict(list)
    for row in run.explanations:
        by_user[row.user].append(row)
    ordered = sorted(by_user, key=lambda user: [outcome_of(row) for row in by_user[user]])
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
    return [
        f"{method} failed for {sum(row.method == method for row in failed):,} of the users, who count as "
        f"unexplained. The same command tries them again. User {example.user}: {example.text}"
        for method, example in {row.method: row for row in failed}.items()
    ]
