"""How many users two items share."""

import numpy as np

from cfxkit import Dataset, Indices, spans

_USERS_PER_WORD = 64
_WORDS_AT_ONCE = 1 << 21


def shared_users(data: Dataset, first: Indices, second: Indices) -> Indices:
    """For each pair of items, the number of training users who have both."""
    pairs, pair_of = np.unique(first * data.n_items + second, return_inverse=True)
    items, ends = np.unique(np.stack(np.divmod(pairs, data.n_items)), return_inverse=True)
    ends = ends.reshape(2, -1)
    rows, owners = data.train_by_item.rows(items)
    words, bits = np.divmod(data.train_by_item.items[rows], _USERS_PER_WORD)
    flags = np.uint64(1) << bits.astype(np.uint64)

    # Each item is a row of bits, one for each user, and only so many users are held at a time.
    counts = np.zeros(len(pairs), np.int64)
    for block in spans(data.n_users // _USERS_PER_WORD + 1, _WORDS_AT_ONCE // len(items)):
        width = block.stop - block.start
        inside = (block.start <= words) & (words < block.stop)
        members = np.zeros((len(items), width), np.uint64)
        np.add.at(members.reshape(-1), owners[inside] * width + words[inside] - block.start, flags[inside])
        for span in spans(len(pairs), _WORDS_AT_ONCE // 16 // width):
            both = members[ends[0, span]] & members[ends[1, span]]
            counts[span] += np.bitwise_count(both).sum(1, dtype=np.int64)
    return counts[pair_of].reshape(first.shape)
