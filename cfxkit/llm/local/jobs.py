"""A local model's work as jobs that a worker can take. The cache and the meter stay with the run."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from cfxkit.llm.endpoint import Endpoint, Reply
from cfxkit.llm.records import Choice, Prompt


def write_all(endpoint: Endpoint, prompts: Sequence[tuple[str, Prompt]]) -> list[Reply]:
    endpoint.local_model()  # loaded here, not by many threads at once
    with ThreadPoolExecutor(len(prompts)) as pool:
        return list(pool.map(lambda keyed: endpoint.call(keyed[1], threading.Event()), prompts))


def score(endpoint: Endpoint, keyed: tuple[str, Choice]) -> list[float] | None:
    from cfxkit.llm.local.model import TooLongError

    choice = keyed[1]
    with suppress(TooLongError):
        return endpoint.local_model().likelihoods(choice.prompt, choice.opening, choice.continuations)
    return None
