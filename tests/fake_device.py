"""A pretend accelerator. Its tensors claim to be on "meta" and hold real values, and it counts what crosses over."""

import traceback
from collections import Counter

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from lwm_gym.body import constants
from lwm_gym.loading import registry
from lwm_gym.locating import alignment
from lwm_gym.networks.diffusion import Diffusion
from lwm_gym.sim import arms

aten = torch.ops.aten
DEVICE = torch.device("meta")
WAITS = (aten._local_scalar_dense, aten.nonzero, aten._unique2, aten.equal, aten.masked_select)
INDEXING = (aten.index, aten.index_put, aten.index_put_)


class Remote(torch.Tensor):
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=DEVICE, **layout)
        tensor.held = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise AssertionError("used outside FakeDevice")


class _Literals(TorchFunctionMode):
    """These calls go round the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.tolist:
            return function(args[0].cpu())
        if function is torch.Tensor.new_tensor:
            return torch.tensor(args[1], dtype=args[0].dtype).to(args[0].device)
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        return function(*args, **kwargs)


class FakeDevice(TorchDispatchMode):
    """Like a real one, it refuses to mix devices; and like Apple's, it has no float64."""

    def __init__(self):
        super().__init__()
        self.uploads = Counter()
        self.read_backs = Counter()

    def __enter__(self):
        _forget_placed_tensors()
        self._literals = _Literals().__enter__()
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._literals.__exit__(*error)
        _forget_placed_tensors()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        kind = function.overloadpacket
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        remote = any(isinstance(tensor, Remote) for tensor in tensors)
        local = any(not isinstance(tensor, Remote) and tensor.ndim for tensor in tensors)
        stays = remote if kwargs.get("device") is None else kwargs["device"] == DEVICE
        if not (remote or stays):
            return function(*args, **kwargs)
        if kind is aten.copy_:
            stays = isinstance(args[0], Remote)
        assert not (remote and local) or kind is aten.copy_ or (kind in INDEXING and isinstance(args[0], Remote)), kind
        assert not (kind in (aten.scatter_add, aten.scatter_add_, aten.index_add_) and remote), "it would not repeat"
        if stays and local:
            self.uploads[_caller()] += 1
        masked = kind in INDEXING and any(
            tensor.dtype == torch.bool for tensor in tree_leaves(args[1]) if tensor is not None
        )
        if remote and (not stays or kind in WAITS or masked):
            self.read_backs[_caller()] += 1
        if kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        plain_args, plain_kwargs = tree_map(
            lambda leaf: leaf.held if isinstance(leaf, Remote) else leaf, (args, kwargs)
        )
        result = function(*plain_args, **plain_kwargs)
        if function._schema.is_mutable and torch.Tag.inplace_view not in function.tags:
            return args[0]

        def wrap(leaf):
            if not (stays and isinstance(leaf, torch.Tensor)):
                return leaf
            assert leaf.dtype != torch.float64, f"{kind} made float64"
            return Remote(leaf)

        return tree_map(wrap, result)


def _forget_placed_tensors():
    """Other tests use the real "meta"."""
    for cache in (constants._placed, registry._shared, alignment._views, arms._make_tiles, Diffusion.signal):
        cache.cache_clear()


def _caller():
    ours = [frame for frame in traceback.extract_stack() if "lwm_gym" in frame.filename]
    return f"{ours[-1].name}:{ours[-1].lineno}" if ours else "the test"
