"""`aligned` on what-if models: swaps toward the user's taste, each scored by the real model."""

import numpy as np

from cfxkit import Candidate, Floats, Probe, Proposal

_MOST_MOVES = 8
_MOVES_TRIED = 16


def align(probe: Probe, proposal: Proposal, offsets: Floats, slack: int) -> Candidate | None:
    """`offsets` [L] is each item's popularity minus the history's mean. None where no proposed set flips."""
    query = probe.query
    candidates = sorted(proposal.candidates, key=lambda candidate: len(candidate.removed))
    starts = np.array([~np.isin(query.history, candidate.removed) for candidate in candidates])
    flips = probe.flips(starts)
    if flips.margins.max() <= 0:
        return None
    at = int((flips.margins > 0).argmax())
    kept, margin, first = starts[at], flips.margins[at], int(flips.rivals[at])
    # A generator's replacement may be one that the user asked for, so it stays if it overtakes.
    wanted = candidates[at].replacement
    if wanted is None or (margin := probe.flips(kept[None], wanted).margins[0]) <= 0:
        wanted, margin = first, flips.margins[at]
    must_lead, most = wanted == first, (~kept).sum() + slack
    gains = np.subtract(*probe.slopes(np.array([query.recommended, wanted])))
    for _ in range(_MOST_MOVES):
        inside, outside = np.flatnonzero(~kept), np.flatnonzero(kept & query.removable)
        # Rows are the member that leaves, with a last row for none; columns are the item that joins.
        rows = len(inside) + (len(inside) < most)
        sizes = (len(inside) + (np.arange(rows) == len(inside)))[:, None]
        sums = offsets[inside].sum() - np.append(offsets[inside], 0)[:rows, None] + offsets[outside]
        distances = np.abs(sums / sizes)
        promising = margin - np.append(gains[inside], 0)[:rows, None] + gains[outside] > 0
        better = np.flatnonzero(promising & (distances < abs(offsets[inside].mean()) - 1e-12))
        moves = better[np.argsort(distances.flat[better], kind="stable")[:_MOVES_TRIED]]
        edits = np.tile(kept, (len(moves), 1))
        for edit, move in zip(edits, moves.tolist(), strict=True):
            leaves, joins = divmod(move, len(outside))
            edit[inside[leaves : leaves + 1]], edit[outside[joins]] = True, False
        flips = probe.flips(edits, wanted)
        if not (held := (flips.margins > 0) & ((flips.rivals == wanted) | (not must_lead))).any():
            break
        at = int(held.argmax())
        kept, margin, first = edits[at], flips.margins[at], int(flips.rivals[at])
    return probe.candidate(kept, first, wanted)
