"""The options of ALS."""

from attrs import frozen, validators

from cfxkit import option

RETRAINING_ITERATIONS = 2


@frozen
class AlsOptions:
    factors: int = option(32, "Width of the vectors.", validators.ge(1), validators.le(1024))
    regularization: float = option(10, "The ridge penalty.", validators.gt(0))
    alpha: float = option(2, "An interaction's weight, where an unseen item's is 1.", validators.gt(0))
    iterations: int = option(15, "Rounds of solving for users and then items.", validators.ge(1))
