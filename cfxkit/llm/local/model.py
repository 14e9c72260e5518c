"""A Hugging Face chat model in this process, which any number of threads may ask at once."""

import functools
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

import torch
from attrs import frozen
from transformers import AutoModelForCausalLM, AutoTokenizer

from cfxkit.base.devices import DeviceChoice, resolve_device
from cfxkit.llm.local.lanes import supports_lanes
from cfxkit.llm.local.writers import BatchWriter, Job, PlainWriter
from cfxkit.llm.pretrained import Pretrained, loading, without_loading_bars
from cfxkit.llm.records import Prompt
from cfxkit.llm.thinking import without_thoughts

_POLL_SECONDS = 0.5


class TooLongError(ValueError):
    """The prompt and its answer do not fit the model's context."""


@frozen
class Written:
    text: str
    complete: bool
    prompt_tokens: int
    answer_tokens: int


@functools.lru_cache(maxsize=1)
def load(source: Pretrained, device: DeviceChoice) -> "LocalModel":
    safely: dict[str, Any] = {"revision": source.revision, "trust_remote_code": False}
    with loading(source.name), without_loading_bars():
        tokenizer = AutoTokenizer.from_pretrained(source.name, **safely)
        # In half precision, batching changes the answers.
        model: Any = AutoModelForCausalLM.from_pretrained(
            source.name, dtype=torch.float32, use_safetensors=True, **safely
        )
    return LocalModel(model.to(resolve_device(device)), tokenizer)


class LocalModel:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._tokenizing = threading.Lock()
        self._control_tokens = [
            token.content for token in tokenizer.added_tokens_decoder.values() if token.special
        ]
        ends = model.generation_config.eos_token_id
        self._ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._context = getattr(model.config, "max_position_embeddings", None) or tokenizer.model_max_length
        self._writer = BatchWriter(model) if supports_lanes(model.config) else PlainWriter(model)
        self._arrivals: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._worker = ThreadPoolExecutor(1)

    def write(self, prompt: Prompt, stop: threading.Event | None = None) -> Written:
        """The greedy answer. Raises CancelledError soon after `stop` is set."""
        stop = stop or threading.Event()

        def is_complete(tokens: list[int]) -> bool:
            return tokens[-1] in self._ends or prompt.is_answered_by(without_thoughts(self._decode(tokens)))

        job = Job(self.encode(prompt.text), prompt.max_tokens, is_complete)
        self._check_length(len(job.prompt) + job.max_tokens)
        self._arrivals.put(job)
        work: Future[Any] = self._worker.submit(self._work, job)
        while not (job.result.done() or work.done() or stop.is_set()):
            wait([job.result, work], _POLL_SECONDS, FIRST_COMPLETED)
        if job.result.cancel() and work.done():
            work.result()
        tokens = job.result.result()
        return Written(self._decode(tokens), is_complete(tokens), len(job.prompt), len(tokens))

    def likelihoods(self, prompt: str, opening: str, continuations: Sequence[str]) -> list[float]:
        """The log-probability of each continuation of an answer that starts with `opening`."""
        tokens = self.encode(prompt) + self._plain_tokens(opening)
        targets = [self._plain_tokens(text) for text in continuations]
        self._check_length(len(tokens) + max(map(len, targets)))
        return self._worker.submit(self._writer.likelihoods, tokens, targets).result()

    def encode(self, prompt: str) -> list[int]:
        """A user's turn and the start of the reply."""
        with self._tokenizing:
            if not self._tokenizer.chat_template:
                return list(self._tokenizer.encode(self._defused(prompt) + "\n"))
            turn = [{"role": "user", "content": self._defused(prompt)}]
            options = {"add_generation_prompt": True, "enable_thinking": False, "tokenize": False}
            text = self._tokenizer.apply_chat_template(turn, **options)
            # Some templates open the thoughts whatever they are told, and those would pass for the answer.
            if text.rstrip().endswith("<think>"):
                text += "\n</think>\n\n"
            return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _plain_tokens(self, text: str) -> list[int]:
        with self._tokenizing:
            return list(self._tokenizer.encode(self._defused(text), add_special_tokens=False))

    def _defused(self, text: str) -> str:
        """A title that spells a control token must not end the turn."""
        for token in self._control_tokens:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text

    def _decode(self, tokens: list[int]) -> str:
        with self._tokenizing:
            return str(self._tokenizer.decode(tokens, skip_special_tokens=True))

    def _check_length(self, tokens: int) -> None:
        if tokens > self._context:
            raise TooLongError(f"{tokens:,} tokens do not fit the model's context of {self._context:,}")

    def _work(self, job: Job) -> None:
        """Serves all jobs until this one is done."""
        while not job.result.done():
            while not self._arrivals.empty():
                self._writer.add(self._arrivals.get())
            if not self._writer.step():
                return
