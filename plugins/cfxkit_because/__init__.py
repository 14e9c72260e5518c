"""The few items of a history that most support a recommendation."""

from cfxkit import Components, hookimpl
from cfxkit_because.because import Because


@hookimpl
def cfxkit_counterfactual_generators() -> Components:
    return {"because": Because}
