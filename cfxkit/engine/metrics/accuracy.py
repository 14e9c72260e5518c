"""How well a model ranks held-out items among sampled ones."""

from cfxkit.base.hashing import derive_seed
from cfxkit.components.records import EVERYONE, MODEL_PREFIX
from cfxkit.data.dataset import Dataset
from cfxkit.data.sampling import SampledRanking
from cfxkit.models.model import Model
from cfxkit.results.records import Measurement
from cfxkit.results.statistics import Resampler


def measure_accuracy(name: str, model: Model, data: Dataset, seed: int) -> list[Measurement]:
    """The model's and the popularity ranking's, on the test split; nothing where that is empty."""
    seed = derive_seed(seed, "accuracy")
    task = SampledRanking(data.test, [data.train, data.validation], data.n_items, seed)
    results = [
        (name, task.measure(model.score_items)),
        ("popularity", task.measure(lambda users, items: data.popularity[items])),
    ]
    interval = Resampler(seed).interval
    return [
        Measurement(MODEL_PREFIX + ranker, EVERYONE, metric, *interval(values[:, None]), len(values))
        for ranker, metrics in results
        for metric, values in metrics.items()
        if len(values)
    ]
