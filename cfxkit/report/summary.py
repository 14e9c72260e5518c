"""A run's results in sentences, the same in the terminal and in the report."""

from cfxkit.data.dataset import Dataset
from cfxkit.report.grids import SIGNIFICANCE, distinct
from cfxkit.results import Explanation, ReasonExplanation, Run, is_accuracy


def outcome_of(row: Explanation | ReasonExplanation) -> str:
    if row.status != "found":
        return "error" if row.status == "error" else "no explanation"
    if isinstance(row, ReasonExplanation):
        return "ranked"
    return {True: "holds", False: "fails its check", None: "unchecked"}[row.holds]


def footnotes(run: Run) -> list[str]:
    baselines = " or ".join(distinct(comparison.baseline for comparison in run.comparisons))
    starred = [f"* differs from {baselines} in a paired test (p < {SIGNIFICANCE})."] if baselines else []
    caveats = [f"† {text}" for text in distinct(caveat.text for caveat in run.caveats)]
    return [*starred, *caveats, *run.manifest.get("notes", [])]


def pool_lines(run: Run) -> list[str]:
    lines: dict[str, list[str]] = {}
    for method, pool in run.manifest.get("reasons", {}).items():
        line = (
            "{mentions:,} sentences ({sentences:,} distinct) for {interactions:,} training interactions form "
            "{reasons:,} reasons; {noise:.1%} of the sentences are noise."
        ).format(**pool, noise=pool["noise_mentions"] / pool["mentions"])
        failed = f" The source failed for {pool['failures']:,} more." if pool["failures"] else ""
        lines.setdefault(line + failed, []).append(method)
    return [f"{', '.join(methods)}: {line}" for line, methods in lines.items()]


def warnings(run: Run) -> list[str]:
    values = [row.value or 0 for row in run.metrics if is_accuracy(row) and row.metric == "ndcg@10"]
    poor = ["The recommender is no better than popularity, so its explanations say little about taste."]
    return poor * (len(values) == 2 and values[0] <= values[1]) + _failure_lines(run)


def sample_explanations(run: Run, users: int) -> dict[str, list[Explanation | ReasonExplanation]]:
    """By user, each method's explanation, for an even spread of those whom the first method explains."""
    first = [row for row in run.explanations if row.method == run.explanations[0].method]
    pool = [
        row.user for row in first if row.status == "found" and getattr(row, "holds", None) is not False
    ] or [row.user for row in first]
    samples: dict[str, list[Explanation | ReasonExplanation]] = {
        user: [] for user in pool[:: max(1, len(pool) // users)][:users]
    }
    for row in run.explanations:
        if row.user in samples:
            samples[row.user].append(row)
    return samples


def filter_lines(explanation: Explanation | ReasonExplanation, data: Dataset) -> list[str]:
    """What each filter made of the user."""
    lines = []
    for account in explanation.filters if isinstance(explanation, Explanation) else ():
        if account.profile:
            lines.append(f"Profile: {account.profile}")
        dropped = [
            data.label(data.item_index[drop.item])
            + ("" if drop.shift is None else f" (shift {drop.shift:.3f})")
            for drop in account.dropped
        ]
        if dropped:
            lines.append(f"Set aside by {account.filter}: {', '.join(dropped)}.")
    return lines


def llm_lines(run: Run) -> list[str]:
    line = (
        "{}: {calls:,} calls ({failed:,} failed) and {cached:,} cached answers; "
        "{prompt_tokens:,} tokens in, {answer_tokens:,} out."
    )
    return [line.format(model, **usage) for model, usage in run.manifest.get("llm", {}).items()]


def _failure_lines(run: Run) -> list[str]:
    failed = [row for row in run.explanations if row.status == "error"]
    return [
        f"{method} failed for {sum(row.method == method for row in failed):,} of the users, who count as "
        f"unexplained. The same command tries them again. User {example.user}: {example.text}"
        for method, example in {row.method: row for row in failed}.items()
    ]
