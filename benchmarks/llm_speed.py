"""The local model's own batching against Transformers' batched `generate`.

Both answer the prompts of one round of the profile filter, with the same weights and the same rule for
where an answer ends. `generate` gets each user's prompts as one batch, as they are nearly of one length.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from llm_filter import Bench
from transformers import AutoModelForCausalLM, AutoTokenizer

from cfxkit.llm.local.model import LocalModel


def load(name):
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), tokenizer


def with_cfxkit(model, batches):
    prompts = [prompt for batch in batches for prompt in batch]
    with ThreadPoolExecutor(len(prompts)) as pool:
        return [written.text.strip() for written in pool.map(model.write, prompts)]


def with_generate(model, tokenizer, batches):
    return [text for batch in batches for text in generate(model, tokenizer, batch)]


def generate(model, tokenizer, prompts):
    turns = [[{"role": "user", "content": prompt.text}] for prompt in prompts]
    inputs = tokenizer.apply_chat_template(
        turns, add_generation_prompt=True, padding=True, return_tensors="pt"
    )

    def texts(tokens):
        return tokenizer.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    def finished(tokens, scores, **_):
        return torch.tensor([prompts[0].is_answered_by(text) for text in texts(tokens)])

    tokens = model.generate(
        **inputs, do_sample=False, max_new_tokens=prompts[0].max_tokens, stopping_criteria=[finished]
    )
    return [text.strip() for text in texts(tokens)]


def timed(label, work):
    """The answers, and the CPU and wall seconds that they took."""
    cpu_start = time.process_time()
    wall_start = time.perf_counter()
    answers = work()
    cpu = time.process_time() - cpu_start
    wall = time.perf_counter() - wall_start
    print(f"{label}: {cpu:.1f} CPU seconds, {wall:.1f} s of wall time", flush=True)
    return answers, cpu, wall


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1)
    users = parser.parse_args().users

    bench = Bench()
    histories = [items.tolist() for items in bench.histories.values()][:users]
    profile_filter, context = bench.filter("paper")
    lines = profile_filter.lines(histories, bench.data)
    batches = [
        [
            profile_filter.prompt_for([item for item in items if item != gone], lines)
            for gone in (None, *items)
        ]
        for items in histories
    ]
    name = context.llm.settings.name
    print(f"{name}: {sum(map(len, batches))} prompts, {torch.get_num_threads()} threads", flush=True)

    ours, our_cpu, our_wall = timed("cfxkit", partial(with_cfxkit, LocalModel(*load(name)), batches))
    theirs, their_cpu, their_wall = timed("generate", partial(with_generate, *load(name), batches))
    print(f"Ratio: {their_cpu / our_cpu:.2f} in CPU time, {their_wall / our_wall:.2f} in wall time")
    print(f"{sum(map(str.__eq__, ours, theirs))} of {len(ours)} answers are the same")


if __name__ == "__main__":
    main()
