"""How far cheaper checks agree with dearer ones, on ML-100K: python benchmarks/agreement.py

Shared retraining is compared with one retraining per user, with training from scratch, and with a refit.
Retraining is noisy, so shared retraining on other seeds shows what agreement to expect.
"""

import attrs
import numpy as np
from setting import claims, judge, load, rates, trained

from cfxkit import Context, Retrainable
from cfxkit.models.retraining import RetrainSettings
from cfxkit_recbole.compat import build_neumf
from cfxkit_recbole.neumf.model import NeuMFModel
from cfxkit_recbole.neumf.network import Network

SAMPLE = 96
SCRATCH_STEPS = 3000


@attrs.frozen
class FromScratch(Retrainable):
    """Retrains from new random weights, one start for each seed, for about as long as the fit took."""

    model: NeuMFModel

    retrains_on_threads = True

    def score(self, users):
        return self.model.score(users)

    def retrained_weights(self, plans, steps, average):
        return [
            self._untrained(plan.seed).retrained_weights([plan], SCRATCH_STEPS, average)[0] for plan in plans
        ]

    def with_weights(self, weights, plan):
        return self.model.with_weights(weights, plan)

    def _untrained(self, seed):
        data = self.model.data
        options = self.model.options
        module = build_neumf(data.n_users, data.n_items, options.embedding, options.hidden, seed)
        return NeuMFModel.of(Network.from_state(module.state_dict()), options, data, self.model.refitted)


def compare(label, judged, shared):
    pairs = [(outcome.verdict, shared[user].verdict) for user, outcome in judged.items() if outcome.verdict]
    same = ", ".join(
        f"same {name} for {np.mean([getattr(a, name) == getattr(b, name) for a, b in pairs]):.0%}"
        for name in ("true", "caused")
    )
    print(f"  {label}: {rates(judged)}; {same}", flush=True)


def main():
    model = trained("ml-100k")
    data = load("ml-100k")[1].data
    sample = np.sort(np.random.default_rng(0).permutation(data.n_users)[:SAMPLE]).tolist()

    def check(outcomes, seed, how="retrain", trainer=model, **settings):
        context = Context(data, seed, retraining=RetrainSettings(random_control=False, **settings))
        return judge(outcomes, how, trainer, context)

    for generator in ("accent", "verified"):
        outcomes = claims("ml-100k", generator)
        shared = check(outcomes, seed=0)
        print(f"{generator}, shared retraining: {rates(shared)}")
        compare("other seeds", check(outcomes, seed=1), shared)
        compare("refit", check(outcomes, seed=1, how="refit"), shared)
        compare("from scratch", check(outcomes, seed=1, trainer=FromScratch(model)), shared)
        print(f"  {SAMPLE} users, shared retraining: {rates({user: shared[user] for user in sample})}")
        few = {user: outcomes[user] for user in sample}
        compare("one retraining each, same seeds", check(few, seed=0, groups=SAMPLE), shared)


if __name__ == "__main__":
    main()
