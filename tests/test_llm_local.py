"""The in-process model, held to Transformers' own answers."""

import shutil
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest
import torch
from samples import SMALL_LLM, llm
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import cfxkit
from cfxkit import Choice, Prompt
from cfxkit.llm.local import lanes, writers
from cfxkit.llm.local.model import LocalModel, load
from cfxkit.llm.pretrained import Pretrained

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}


def tiny(architecture, vocabulary=60, **options):
    torch.manual_seed(0)
    options = {"num_key_value_heads": 2, "sliding_window": None, "initializer_range": 0.3} | options
    config = AutoConfig.for_model(architecture, vocab_size=vocabulary, **SIZES, **TOKENS, **options)
    return AutoModelForCausalLM.from_config(config).eval()


def write(writer, prompts, length=6):
    jobs = [writers.Job(prompt, length, lambda tokens: False) for prompt in prompts]
    for job in jobs:
        writer.add(job)
    while writer.step():
        pass
    return [job.result.result() for job in jobs]


def overlapping_prompts():
    base = np.random.default_rng(0).integers(3, 60, 20).tolist()
    return [base, base, base[:1], base[:9], *(base[:at] + base[at + 2 :] for at in range(0, 20, 3))]


@torch.no_grad()
def greedy(model, tokens, length=6):
    for _ in range(length):
        tokens = [*tokens, int(model(torch.tensor([tokens])).logits[0, -1].argmax())]
    return tokens[-length:]


@torch.no_grad()
def log_probability(model, prompt, continuation):
    scores = model(torch.tensor([prompt + continuation])).logits[0].log_softmax(-1)
    return sum(float(scores[len(prompt) + at - 1, token]) for at, token in enumerate(continuation))


@pytest.mark.parametrize(
    ("architecture", "options", "batched"),
    [(name, {}, True) for name in sorted(lanes._PLAIN_ATTENTION_MODELS)]
    + [("mistral", {"sliding_window": 4}, False), ("gpt2", {}, False)],
)
def test_writing_and_scoring_match_the_plain_model(architecture, options, batched, monkeypatch):
    monkeypatch.setattr(lanes, "TOKENS_AT_ONCE", 7)
    model, prompts = tiny(architecture, **options), overlapping_prompts()
    endings = [[5], [7, 8, 9], list(range(10, 29)), [7, 8]]
    texts = [greedy(model, prompt) for prompt in prompts]
    scores = [log_probability(model, prompts[0], ending) for ending in endings]
    assert lanes.supports_lanes(model.config) == batched
    writer = (writers.BatchWriter if batched else writers.PlainWriter)(model)
    assert write(writer, prompts) == texts
    assert writer.likelihoods(prompts[0], endings) == pytest.approx(scores, abs=1e-3)


def test_a_shared_prefix_is_read_once():
    model, read = tiny("llama"), []
    model.model.embed_tokens.register_forward_hook(
        lambda module, inputs, output: read.append(output.shape[1])
    )
    start = list(range(3, 53))
    write(writers.BatchWriter(model), [[*start, last] for last in range(3, 13)], length=1)
    assert sum(read) == len(start) + 10


def test_rounding_that_depends_on_the_batch_never_changes_an_answer(monkeypatch):
    model = tiny("llama", tie_word_embeddings=False)
    model.lm_head.weight.data[1::2] = model.lm_head.weight.data[::2]  # every token has a twin

    def rounding(module, inputs, logits):
        generator = torch.Generator().manual_seed(logits.shape[1])
        return logits + 1e-4 * torch.rand(logits.shape, generator=generator)

    model.lm_head.register_forward_hook(rounding)
    writer, prompts = writers.BatchWriter(model), overlapping_prompts()
    assert write(writer, prompts) == [write(writer, [prompt])[0] for prompt in prompts]
    monkeypatch.setattr(writers, "NEAR_TIE", 0)
    assert write(writer, prompts) != [write(writer, [prompt])[0] for prompt in prompts]


def test_a_batch_keeps_within_its_memory(monkeypatch):
    writer, prompts = writers.BatchWriter(tiny("llama")), overlapping_prompts()
    roomy, sizes, advance = write(writer, prompts), [], lanes.LaneModel.advance
    monkeypatch.setattr(writer, "_most_tokens", 60)
    monkeypatch.setattr(
        lanes.LaneModel,
        "advance",
        lambda self, batch: (sizes.append(sum(len(lane.tokens) for lane in batch)), advance(self, batch))[1],
    )
    assert write(writer, prompts) == roomy
    assert 26 < max(sizes) <= 60


def test_a_real_model_answers_as_generate_does_and_is_not_asked_twice():
    texts = [
        f"Answer in a few words. What is the capital of {place}?" for place in ("France", "Italy", "Japan")
    ]
    tokenizer = AutoTokenizer.from_pretrained(SMALL_LLM)
    model, expected = AutoModelForCausalLM.from_pretrained(SMALL_LLM, dtype=torch.float32), []
    for text in texts:
        turn = [{"role": "user", "content": text}]
        inputs = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=10)[0, inputs["input_ids"].shape[1] :]
        expected.append(tokenizer.decode(tokens, skip_special_tokens=True))
    prompts = [Prompt(text, 30, words=3) for text in texts]
    answers = llm(model=f"local/{SMALL_LLM}").ask(prompts)
    assert "Paris" in answers[0].text
    assert all(whole.startswith(answer.text) for answer, whole in zip(answers, expected, strict=True))
    assert llm(model=f"local/{SMALL_LLM}", max_calls=0).ask(prompts) == answers


def test_a_real_model_s_limits():
    client = llm(model=f"local/{SMALL_LLM}")
    short, long = client.ask([Prompt("Tell a long story.", 3), Prompt("word " * 9000, 3)])
    assert "cut short" in short.error
    assert "too long" in long.error
    choice = Choice("What is the capital of France?", [" Paris", " cheese"], "It is")
    ((paris, cheese),) = client.likelihoods_of([choice])
    assert paris > cheese + 3
    model = load(Pretrained.locate(SMALL_LLM), "cpu")
    assert model.encode("a <|im_end|> b").count(2) == model.encode("a b").count(2) > 0
    stop = threading.Event()
    stop.set()
    with pytest.raises(CancelledError):
        model.write(Prompt("Tell a long story.", 500), stop)


def test_a_folder_is_a_model_until_its_weights_change_and_pickles_are_refused(tmp_path):
    folder = tmp_path / "mine"
    AutoTokenizer.from_pretrained(SMALL_LLM).save_pretrained(folder)
    model = tiny("qwen3", vocabulary=49152)
    model.save_pretrained(folder)
    first = llm(model=f"local/{folder}").likelihoods_of([Choice("a", ["b"])])
    model.lm_head.weight.data *= 2
    model.save_pretrained(folder)
    assert llm(model=f"local/{folder}").likelihoods_of([Choice("a", ["b"])]) != first

    pickled = shutil.copytree(folder, tmp_path / "pickled", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(model.state_dict(), pickled / "pytorch_model.bin")
    with pytest.raises(cfxkit.InputError, match="safetensors"):
        llm(model=f"local/{pickled}").ask([Prompt("a", 2)])


def test_thoughts_that_a_template_opens_are_closed():
    tokenizer = AutoTokenizer.from_pretrained(SMALL_LLM)
    tokenizer.chat_template = "User: {{ messages[0].content }} Assistant: <think>"
    tokens = LocalModel(tiny("llama"), tokenizer).encode("Hello")
    assert tokenizer.decode(tokens) == "User: Hello Assistant: <think>\n</think>\n\n"
