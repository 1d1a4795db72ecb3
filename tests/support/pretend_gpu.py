"""A pytest plugin under which torch believes in a GPU, and computes on the CPU.

A tensor there says `cuda:0`, also to torch's C++, so `is_cuda`, autocast and the optimisers take
their CUDA branches. It enforces CUDA's rule that a call's tensors share a device, and notes each
call at which a real GPU would make the host wait. It patches private parts of torch for good, so it
needs a process of its own: `PYTHONPATH=tests pytest -p pretend_gpu -m gpu`.
"""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from types import SimpleNamespace

import torch
from torch.optim import optimizer
from torch.utils import _foreach_utils, _pytree, backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

COPIES = {"copy_", "_to_copy"}
TAKE_HOST_INDICES = {"index", "index_put", "index_put_", "_index_put_impl_"}
# The host needs a value, or the shape of the result depends on one.
NEED_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


@dataclass
class Card:
    free_bytes: int = 80 * 2**30
    warns_of_waits: bool = False
    in_backward: bool = False

    @property
    def device(self):
        """Autograd would ask the driver for a CUDA gradient's stream. It needs none for `meta`."""
        return torch.device("meta" if self.in_backward else "cuda:0")

    def wait(self):
        if self.warns_of_waits:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)


card = Card()


class GpuTensor(torch.Tensor):
    """A shell around the CPU tensor `inner`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        shell = torch.Tensor._make_wrapper_subclass(
            cls,
            inner.shape,
            strides=inner.stride(),
            storage_offset=inner.storage_offset(),
            dtype=inner.dtype,
            device=card.device,
        )
        shell.inner = inner
        return shell

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return Call(func, args, kwargs or {}).result()

    @property
    def grad(self):
        return relabelled(super().grad)

    @grad.setter
    def grad(self, value):
        torch.Tensor.grad.__set__(self, value)

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"GpuTensor({self.inner!r})"

    def __reduce_ex__(self, protocol):
        return self.cpu().__reduce_ex__(protocol)


def relabelled(values):
    """New shells, which name the device that the card has at this moment."""
    return _pytree.tree_map_only(GpuTensor, lambda shell: GpuTensor(shell.inner), values)


def on_host(value):
    """CUDA accepts a host tensor without dimensions as a number."""
    return isinstance(value, torch.Tensor) and not isinstance(value, GpuTensor) and value.dim() > 0


class Call:
    def __init__(self, func, args, kwargs):
        self.func, self.args, self.kwargs = func, args, kwargs
        self.name = func.overloadpacket.__name__
        self.given = _pytree.tree_leaves((args, kwargs))
        self.reads_gpu = any(isinstance(value, GpuTensor) for value in self.given)
        named = kwargs.get("device")
        self.writes_gpu = named.type == card.device.type if named else self.reads_gpu
        if named and named.type == "cuda":
            self.writes_gpu = True

    def result(self):
        if not (self.reads_gpu or self.writes_gpu):
            return self.func(*self.args, **self.kwargs)
        if self.waits():
            card.wait()
        args, kwargs = _pytree.tree_map_only(GpuTensor, lambda t: t.inner, (self.args, self.kwargs))
        found = self.func(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
        if self.name == "copy_":
            return self.args[0]
        if found is None or not self.writes_gpu:
            return found
        found = _pytree.tree_map_only(torch.Tensor, GpuTensor, found)
        if self.func._schema.is_mutable:
            return return_and_correct_aliasing(self.func, self.args, self.kwargs, found)
        return found

    def waits(self):
        """Raises what CUDA raises if the tensors may not meet."""
        if self.name in COPIES:
            return self._copy_waits()
        first, *rest = self.args or [None]
        if self.name in TAKE_HOST_INDICES and not any(map(on_host, [first, *rest[1:2]])):
            return any(on_host(i) or i.dtype == torch.bool for i in rest[0] if i is not None)
        changes_host = self.func._schema.is_mutable and getattr(first, "is_cpu", False)
        if self.reads_gpu and (changes_host or any(map(on_host, self.given))):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {self.func}")
        return bool(NEED_VALUES.intersection(self.func.tags))

    def _copy_waits(self):
        """Only an upload from pinned memory can go on while the host does."""
        in_place = self.name == "copy_"
        source = self.args[in_place]
        to_gpu = isinstance(self.args[0], GpuTensor) if in_place else self.writes_gpu
        unhurried = self.kwargs.get("non_blocking") or self.args[2:] == (True,)
        is_upload = to_gpu and unhurried and getattr(source, "is_pinned_here", False)
        return isinstance(source, GpuTensor) != to_gpu and not is_upload


class Factories(TorchDispatchMode):
    """For calls such as `zeros(device="cuda")`, in which no tensor could ask to be heard."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return Call(func, args, kwargs or {}).result()


def pinned(tensor):
    assert tensor.is_cpu, "only host memory can be pinned"
    tensor.is_pinned_here = True
    return tensor


def graphed(module, examples, allow_unused_input):
    """Holds a call to the rules of CUDA graphs, and then runs it as it is."""
    assert not torch.is_autocast_cache_enabled(), "a graph would replay stale weights"

    def replay(*tensors):
        assert [(t.shape, t.dtype) for t in tensors] == [(t.shape, t.dtype) for t in examples]
        before, card.warns_of_waits = card.warns_of_waits, True
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "called a synchronizing")
            found = module(*tensors)
        card.warns_of_waits = before
        return found

    return replay


def pytest_configure():
    real = SimpleNamespace(
        backward=torch.autograd._engine_run_backward, empty=torch.empty, gru=torch._VF.gru
    )

    def backward(outputs, gradients, *args, **kwargs):
        card.in_backward = True
        try:
            found = real.backward(outputs, relabelled(gradients), *args, **kwargs)
        finally:
            card.in_backward = False
        return relabelled(found)

    def empty(*sizes, pin_memory=False, **settings):
        return (pinned if pin_memory else lambda tensor: tensor)(real.empty(*sizes, **settings))

    def gru(words, start, weights, *settings):
        """cuDNN's is not there, so this is the definition: one layer, batch first."""
        if words.is_cpu:
            return real.gru(words, start, weights, *settings)
        assert not torch.is_autocast_enabled("cuda"), "cuDNN's GRU would run in float16"
        of_word, of_state, word_bias, state_bias = weights
        state, states, width = start[0], [], start.shape[-1]
        for word in (words @ of_word.T + word_bias).unbind(dim=1):
            past = state @ of_state.T + state_bias
            reset, keep = (word + past)[:, : 2 * width].sigmoid().split(width, dim=1)
            new = (word[:, -width:] + reset * past[:, -width:]).tanh()
            states.append(state := keep * state + (1 - keep) * new)
        return torch.stack(states, dim=1), state[None]

    # Torch's C++ gets a device guard that does nothing, and an accelerator that needs no driver.
    torch._C._ensureCUDADeviceGuardSet()
    backend_registration._setup_privateuseone_for_python_backend("pretend")
    torch._C._set_only_lift_cpu_tensors(True)
    torch.autograd.set_multithreading_enabled(False)
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    torch.backends.cudnn.enabled = False
    optimizer._foreach_supported_types.append(GpuTensor)
    _foreach_utils._foreach_supported_types.append(GpuTensor)
    torch.autograd._engine_run_backward, torch.empty, torch._VF.gru = backward, empty, gru
    torch.Tensor.pin_memory, torch.cuda.make_graphed_callables = pinned, graphed
    torch.random.fork_rng = lambda *_, **__: nullcontext()
    driver = {
        "_lazy_init": None,
        "current_device": 0,
        "device_count": 1,
        "get_arch_list": ["sm_75", "sm_90"],
        "get_device_capability": (9, 0),
        "get_device_name": "pretend GPU",
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "set_device": None,
    }
    for name, value in driver.items():
        setattr(torch.cuda, name, lambda *_, value=value, **__: value)
    torch.cuda.mem_get_info = lambda *_: (card.free_bytes, card.free_bytes)
    torch.cuda.set_sync_debug_mode = lambda mode: setattr(card, "warns_of_waits", mode == "warn")
    Factories().__enter__()
