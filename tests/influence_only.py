"""EASE, as a recommender that offers nothing but influence. It is a plugin file, so `serve` can load it."""

from attrs import frozen

import cfxkit
from cfxkit_linear import Ease


@frozen
class InfluenceOnly(cfxkit.Recommender):
    offers = frozenset({"influence"})

    def fit(self, context):
        return _Model(Ease(l2=5).fit(context))

    def load(self, folder, data):
        return _Model(Ease(l2=5).load(folder, data))


@frozen
class _Model(cfxkit.Model):
    inner: cfxkit.Model

    def score(self, users):
        return self.inner.score(users)

    def influence(self, users, items):
        return self.inner.influence(users, items)

    def save(self, folder):
        self.inner.save(folder)
