"""The local provider against one `generate` call a prompt, on a round of the filter for three users.

`generate` gains nothing from more prompts, so it is timed on every fourth.
"""

import os
import tempfile
import time

import torch
from llm_filter import Bench
from transformers import AutoModelForCausalLM, AutoTokenizer

from cfxkit.llm.library import litellm


def one_by_one(name, prompts):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def answer(prompt):
        turn = [{"role": "user", "content": prompt.text}]
        inputs = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt")

        def text(tokens):
            return tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

        def stop(tokens, scores, **_):
            return torch.tensor([prompt.is_answered_by(text(tokens))])

        return text(
            model.generate(**inputs, max_new_tokens=prompt.max_tokens, stopping_criteria=[stop])
        ).strip()

    start = time.perf_counter()
    return [answer(prompt) for prompt in prompts], time.perf_counter() - start


def main():
    bench = Bench()
    histories = [items.tolist() for items in bench.histories.values()][:3]
    with tempfile.TemporaryDirectory() as os.environ["CFXKIT_CACHE"]:
        instance, context = bench.filter("paper")
        lines = instance.lines(histories, bench.data)
        prompts = [
            instance.prompt_for([item for item in items if item != gone], lines)
            for items in histories
            for gone in (None, *items)
        ]
        litellm()
        context.llm.make_contact()
        start = time.perf_counter()
        ours = [answer.text for answer in context.llm.ask(prompts)]
        seconds = time.perf_counter() - start
    theirs, plain_seconds = one_by_one(context.llm.settings.name, prompts[::4])
    each, plain_each = seconds / len(ours), plain_seconds / len(theirs)
    print(dict(context.llms.meter.by_model))
    print(f"A prompt: generate {plain_each:.2f} s, cfxkit {each:.2f} s; ratio {plain_each / each:.1f}")
    print(f"{sum(map(str.__eq__, ours[::4], theirs))} of {len(theirs)} answers are the same")


if __name__ == "__main__":
    main()
