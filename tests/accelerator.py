"""A pretend accelerator: CPU tensors that claim to be elsewhere, held to a GPU's rules.

It notes each operation that mixes devices (which CUDA refuses), each float64 tensor on the device
(which MPS refuses), and each collective call on a CPU tensor (which NCCL refuses). Registering a
device can't be undone, so this runs as a script, and prints what it found for each scenario.
"""

import json
import sys
import traceback
from unittest import mock

import torch
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from scenarios import SCENARIOS, built
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode

import pno_lightning as pno
from pno_lightning.ranks import Ranks

backend_registration._setup_privateuseone_for_python_backend("elsewhere")
DEVICE = torch.device("elsewhere", 0)
faults = set()


def note(fault):
    own = [f for f in traceback.extract_stack() if f.filename.startswith(pno.__path__[0])]
    faults.add(f"{fault} at {own[-1].filename.removeprefix(pno.__path__[0])}:{own[-1].lineno}")


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, local):
        layout = {"strides": local.stride(), "storage_offset": local.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, local.shape, dtype=local.dtype, device=DEVICE, **layout
        )
        self.local = local
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return carry_out(operation, args, kwargs or {})

    def numpy(self, *, force=False):
        if not force:
            note("numpy() on the device")
        return self.local.numpy(force=True).copy()

    def tolist(self):
        return self.local.tolist()

    def __repr__(self):
        return f"Remote({self.local})"

    def __deepcopy__(self, memo):
        return self.detach().clone()

    def __reduce_ex__(self, protocol):
        return self.local.detach().__reduce_ex__(protocol)


def may_mix(operation, args):
    """Copies cross devices, and a tensor on the device takes indices from the CPU."""
    name = operation.overloadpacket.__name__
    if name in ("index", "index_put", "index_put_", "_index_put_impl_"):
        return all(isinstance(a, Remote) or not a.dim() for a in args[:3:2])
    return name == "copy_"


def carry_out(operation, args, kwargs):
    leaves, shape = pytree.tree_flatten((args, kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    remote = {id(each.local): each for each in tensors if isinstance(each, Remote)}
    target = next((leaf for leaf in leaves if isinstance(leaf, torch.device)), None)
    ends_remote = target.type == DEVICE.type if target else bool(remote)
    if not remote and not ends_remote:
        return operation(*args, **kwargs)
    local = [each for each in tensors if not isinstance(each, Remote) and each.dim()]
    if remote and local and not may_mix(operation, args):
        note(f"mixed devices in {operation}")
    leaves = [torch.device("cpu") if a is target and target else a for a in leaves]
    plain, named = pytree.tree_unflatten([getattr(a, "local", a) for a in leaves], shape)
    result = operation(*plain, **named)
    if operation._schema.is_mutable and result is getattr(args[0], "local", args[0]):
        return args[0]

    def sent(tensor):
        if tensor.dtype == torch.float64 and all(r.dtype != tensor.dtype for r in remote.values()):
            note("float64 on the device")
        # A view has the inference mode of its base, whatever the present mode is.
        with torch.inference_mode(args[0].is_inference() if operation.is_view else inferring):
            return Remote(tensor)

    inferring = torch.is_inference_mode_enabled()
    return pytree.tree_map_only(torch.Tensor, sent, result) if ends_remote else result


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return carry_out(operation, args, kwargs or {})


class Literals(TorchFunctionMode):
    """torch puts Python values on a device by a way of its own, which the dispatcher never sees."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        if function is torch.Tensor.new_tensor and isinstance(args[0], Remote):
            return args[0].local.new_tensor(*args[1:], **kwargs).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(
            args[0], Remote
        ):
            keys = args[1] if isinstance(args[1], tuple) else (args[1],)
            keys = tuple(torch.as_tensor(k) if hasattr(k, "__len__") else k for k in keys)
            values = [v if torch.is_tensor(v) else args[0].local.new_tensor(v) for v in args[2:]]
            args = args[0], keys, *values
        return function(*args, **kwargs)


def collective(tensor, *args, **kwargs):
    if torch.is_tensor(tensor) and not isinstance(tensor, Remote):
        faults.add("a collective on a CPU tensor")
    return tensor


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


class Strategy(SingleDeviceStrategy):
    is_distributed = True  # so that `self.log` reduces
    reduce = all_gather = staticmethod(collective)


class FirstOfTwo(Ranks):
    """Takes every path that a process among several takes, though no other answers."""

    def gather(self, value):
        return [value]

    def share(self, job, total):
        with self.failing_together():
            return [job(slice(0, total))]


def faults_of(method, data):
    faults.clear()
    strategy = Strategy(DEVICE, accelerator=Accelerator())
    method = pno.fit(method, data, max_epochs=2, limit_train_batches=1, strategy=strategy)
    method.trainer.save_checkpoint("saved.ckpt")
    method.trainer.test(method, data, ckpt_path="saved.ckpt", verbose=False)
    on_device = pno.evaluate(method.to(DEVICE), data)
    if abs(on_device["optimum"] / pno.evaluate(method.cpu(), data)["optimum"] - 1) > 1e-12:
        faults.add("the true values were rounded")
    return sorted(faults)


class Careless(pno.GradientMethod):
    """Breaks each rule once."""

    def loss(self, predicted, batch):
        torch.distributed.all_reduce(torch.ones(1))
        return (predicted * torch.ones(predicted.shape[1])).double().sum(dim=1).float()


if __name__ == "__main__":
    torch.autograd.set_multithreading_enabled(False)
    collectives = dict.fromkeys(["all_reduce", "broadcast", "all_gather", "reduce"], collective)
    with (
        Operations(),
        Literals(),
        mock.patch.multiple(torch.distributed, **collectives),
        mock.patch.object(Ranks, "of", lambda trainer: FirstOfTwo(0, 2, DEVICE)),
    ):
        found = {"Careless": faults_of(Careless(), built("SPOPlus")[1])}
        for name in sys.argv[1:] or SCENARIOS:
            try:
                found[name] = faults_of(*built(name))
            except Exception:
                found[name] = [traceback.format_exc(-6)]
    print(json.dumps(found))
