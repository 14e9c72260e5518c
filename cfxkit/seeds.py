"""Independent random streams from the pipeline's one seed."""

import hashlib


def derive_seed(seed: int, *purpose: str | int) -> int:
    """A seed that depends on `seed` and `purpose` alone, so never on what ran before."""
    return int.from_bytes(hashlib.sha256(repr((seed, *map(str, purpose))).encode()).digest()[:7])
