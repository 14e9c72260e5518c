from attrs import frozen, validators

import cfxkit


@frozen
class Example(cfxkit.Selector):
    """Among the generator's smallest sets, the one whose items are least popular."""

    slack: int = cfxkit.option(1, "How many items more than the smallest set may have.", validators.ge(0))

    @cfxkit.per_user
    def select(
        self, query: cfxkit.Query, proposal: cfxkit.Proposal, context: cfxkit.Context
    ) -> cfxkit.Candidate:
        most = min(len(candidate.removed) for candidate in proposal.candidates) + self.slack
        small = [candidate for candidate in proposal.candidates if len(candidate.removed) <= most]
        return min(small, key=lambda candidate: context.data.popularity[list(candidate.removed)].mean())


@cfxkit.hookimpl
def cfxkit_explanation_selectors() -> cfxkit.Components:
    return {"example": Example}
