"""The reference protocol's 24 retrainings, stacked and in a plain loop: python benchmarks/retraining.py

Both judge ACCENT's sets on the oracle model, so their rates should agree to within the noise of seeds.
"""

import time

import torch
from plain_loop import PlainLoop
from setting import REFERENCE_PROTOCOL, claims, judge, rates, trained

from cfxkit import Context
from cfxkit.models.retraining import RetrainSettings


def main():
    model, outcomes, cores = trained("oracle"), claims("oracle", "accent"), torch.get_num_threads()
    context = Context(model.data, retraining=RetrainSettings(**REFERENCE_PROTOCOL, random_control=False))
    judge(
        outcomes, "retrain", PlainLoop(model), Context(model.data, retraining=RetrainSettings(steps=1))
    )  # imports
    seconds = []
    # The plain loop is fastest on one thread: its tensors are too small to share out.
    for label, threads, trainer in (
        ("plain loop", 1, PlainLoop(model)),
        ("cfxkit", 1, model),
        ("cfxkit", cores, model),
    ):
        torch.set_num_threads(threads)
        start = time.perf_counter()
        judged = judge(outcomes, "retrain", trainer, context)
        seconds.append(time.perf_counter() - start)
        print(
            f"{label}, {threads} threads: {seconds[-1]:.1f} s, {seconds[0] / seconds[-1]:.1f} times;",
            rates(judged),
        )


if __name__ == "__main__":
    main()
