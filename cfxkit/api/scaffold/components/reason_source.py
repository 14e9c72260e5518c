from collections.abc import Iterator

from attrs import frozen, validators

import cfxkit


@frozen(kw_only=True)
class Example(cfxkit.ReasonSource):
    """Takes each word of an item's description, such as a genre, as a reason for choosing it."""

    words: int = cfxkit.option(5, "The most reasons for one interaction.", validators.ge(1))

    def read(self, context: cfxkit.Context) -> Iterator[cfxkit.Given]:
        data = context.data
        for user, item in zip(data.train.users.tolist(), data.train.items.tolist(), strict=True):
            words = data.descriptions[item].split()[: self.words]
            yield cfxkit.Given(user, item, [f"Likes {word}" for word in words])


@cfxkit.hookimpl
def cfxkit_reason_sources() -> cfxkit.Components:
    return {"example": Example}
