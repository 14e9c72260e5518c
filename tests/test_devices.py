"""Without a GPU: the choice of device, and training steps traced on a simulated one."""

import sys

import numpy as np
import pytest
import torch
from samples import random_model
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import cfxkit
from cfxkit.base.devices import resolve_device
from cfxkit.testing import small_data
from cfxkit.testing.samples import small_pool
from cfxkit_causalx.network import Network
from cfxkit_causalx.selectors import CausalX
from cfxkit_causalx.training import Sampler, joint_loss
from cfxkit_recbole.neumf.descent import Descent, Feed, Recipe
from cfxkit_recbole.zoo.descent import ModuleDescent
from cfxkit_recbole.zoo.settings import with_changes
from cfxkit_recbole.zoo.trained import Trained

DATA = small_data()


class OneDevice(TorchFunctionMode):
    """Holds torch's `meta` device, whose tensors have no values, to CUDA's rule against mixing devices."""

    calls = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        name = getattr(function, "__name__", "")
        tensors = tree_leaves([arguments, options])
        devices = {value.device.type for value in tensors if isinstance(value, torch.Tensor) and value.ndim}
        if name in ("cpu", "isfinite") and arguments[0].is_meta:
            return torch.ones(arguments[0].shape)
        if "meta" in devices:
            self.calls += 1
            assert len(devices) == 1 or name in ("_has_compatible_shallow_copy_type", "__set__"), (
                f"{name} mixes devices"
            )
            if name == "_fused_adam_":
                return None
        return function(*arguments, **options or {})


@pytest.fixture
def traced(monkeypatch):
    # Fused Adam has a kernel for CUDA, but none for `meta`.
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda *_: None)
    with OneDevice() as mode:
        yield
    assert mode.calls > 20


def test_the_simulated_device_notices_a_stray_tensor():
    with OneDevice(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(3, device="meta").index_select(0, torch.tensor([0]))


@pytest.mark.parametrize("objective", ["bce", "mse"])
def test_neumf_steps_stay_on_the_device_and_end_on_the_cpu(traced, objective):
    model = random_model(DATA, objective)[0]
    recipe = Recipe.of(model.options, DATA)
    kept = np.ones((2, len(DATA.train.items)), bool)
    descent = Descent(model.network, recipe, Feed(DATA.train, DATA.n_items, recipe), kept, [0, 1], "meta")
    assert [network.user_vectors.device.type for network in descent.advance(2, 1)] == ["cpu", "cpu"]


def test_the_selectors_loss_stays_on_the_device(traced):
    context = cfxkit.Context(DATA, reasons=small_pool(DATA))
    network = Network(CausalX(embedding=4, hidden=(4,)), context).to("meta")
    assert joint_loss(network, Sampler(context, 2).draw(context.rng()), 0.1).device.type == "meta"


def test_a_recbole_models_steps_stay_on_the_device(traced):
    trained = Trained.of(with_changes("BPR", {}) | {"model": "BPR", "seed": 0}, DATA, device="meta")
    ModuleDescent(trained, 0).advance(2)
    assert {weights.grad.device.type for weights in trained.module.parameters()} == {"meta"}


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_auto_falls_back_on_the_cpu_and_cuda_insists(pipeline):
    assert cfxkit.run(pipeline | {"device": "auto"}).folder == cfxkit.run(pipeline).folder
    with pytest.raises(cfxkit.InputError, match="finds no GPU"):
        cfxkit.run(pipeline | {"device": "cuda"})


def test_auto_takes_a_gpu_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [resolve_device.__wrapped__(choice) for choice in ("auto", "cuda", "cpu")] == [
        "cuda",
        "cuda",
        "cpu",
    ]
