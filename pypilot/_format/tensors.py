"""Arrays of other libraries, such as PyTorch and JAX, which are known by their `__dlpack__`.

No such library is imported here: a program that has one of its tensors has loaded it already.
"""

import copyreg
import io
import operator
import pickle
import sys
from typing import Any

from pypilot._base.quoting import clipped
from pypilot._format import version

# DLPack's numbers for a CPU's memory, and for what CUDA or ROCm has pinned there.
_HOST_DEVICES = (1, 3, 11)
_MOST_KINDS = 256
_dumps, _modules = pickle.dumps, sys.modules
_has_dlpack: dict[type, bool] = {}


class Unreadable(Exception):
    """NumPy cannot reach a tensor's items. The text says why, and what to do."""


def is_tensor(value: Any) -> bool:
    """Return whether the value is a dense array, but not one of NumPy's."""
    kind = type(value)
    found = _has_dlpack.get(kind)
    if found is None:
        if len(_has_dlpack) >= _MOST_KINDS:
            _has_dlpack.clear()
        np = _modules.get("numpy")
        is_numpys = np is not None and isinstance(value, (np.ndarray, np.generic))
        found = _has_dlpack[kind] = hasattr(kind, "__dlpack__") and not is_numpys
    if not found or version.is_first:
        return False
    torch = _torch_of(value)
    return not torch or (value.layout is torch.strided and not value.is_quantized)


def _torch_of(value: Any) -> Any:
    torch = _modules.get("torch")
    return torch if isinstance(value, getattr(torch, "Tensor", ())) else None


def _numpy_lacks(dtype: Any) -> bool:
    return str(dtype).startswith(("torch.bfloat", "torch.float8"))


def require_on_host(tensor: Any) -> None:
    try:
        if tensor.is_cpu if _torch_of(tensor) else tensor.__dlpack_device__()[0] in _HOST_DEVICES:
            return
    except Exception as problem:
        raise _unreadable(tensor, problem) from problem
    raise Unreadable(
        f"this {type(tensor).__name__} is on a GPU or another device. Copy it to the host's memory "
        "first, as .cpu() does in PyTorch and jax.device_get() in JAX"
    )


def _unreadable(tensor: Any, problem: Exception) -> Unreadable:
    return Unreadable(f"NumPy cannot read this {type(tensor).__name__} ({clipped(problem)})")


def items_of(tensor: Any) -> Any:
    """Return a NumPy array of the same bits, in the same memory if that can be."""
    import numpy as np

    require_on_host(tensor)
    try:
        if torch := _torch_of(tensor):
            if _numpy_lacks(tensor.dtype):
                bits = torch.int16 if tensor.element_size() == 2 else torch.int8
                tensor = tensor.detach().resolve_neg().view(bits)
            return tensor.numpy(force=True)
        # DLPack cannot give NumPy a dtype that another package has added, as JAX's bfloat16 is.
        is_added = getattr(getattr(tensor, "dtype", None), "isbuiltin", 0) == 2
        return np.asarray(tensor) if is_added else np.from_dlpack(tensor)
    except Exception as problem:
        raise _unreadable(tensor, problem) from problem


def numbers_of(tensor: Any) -> Any:
    """As `items_of`, but floats that NumPy lacks become float32, which holds them exactly."""
    if _torch_of(tensor) and _numpy_lacks(tensor.dtype):
        require_on_host(tensor)
        tensor = tensor.detach().float()
    return _computable(items_of(tensor))


def _computable(items: Any) -> Any:
    is_added = items.dtype.isbuiltin == 2 and "float" in items.dtype.name
    return items.astype("f4") if is_added else items


def buffer_in(tensor: Any) -> Any:
    """As `items_of`, for a tensor that is about to be filled. It is read-only if it cannot be."""
    items = items_of(tensor)
    if torch := _torch_of(tensor):
        # So autograd refuses a graph that has saved the old values.
        torch.autograd.graph.increment_version(tensor)
        repeats = 0 in [items.strides[axis] for axis, side in enumerate(items.shape) if side > 1]
        is_fixed = tensor.is_conj() or tensor.is_neg() or (repeats and items.size)
    else:
        is_fixed = type(tensor).__module__.startswith("jax")
    if is_fixed:
        items.flags.writeable = False
    return items


def like(items: Any, example: Any) -> Any:
    """Return the items or numbers as a tensor of the example's library and dtype.

    They stay a NumPy array if the library has no `from_dlpack`.
    """
    if torch := _torch_of(example):
        tensor = torch.from_numpy(items)
        if tensor.dtype is example.dtype:
            return tensor
        return tensor.to(example.dtype) if items.dtype.kind == "f" else tensor.view(example.dtype)
    kind = type(example)
    library: Any = example.__array_namespace__() if hasattr(kind, "__array_namespace__") else kind
    if not hasattr(library, "from_dlpack"):
        library = _modules.get(kind.__module__.partition(".")[0])
    if not hasattr(library, "from_dlpack"):
        return items
    tensor = library.from_dlpack(_computable(items))
    is_wider = getattr(getattr(example, "dtype", None), "isbuiltin", 0) == 2
    return tensor.astype(example.dtype) if is_wider else tensor


def outline_of(array: Any) -> tuple[str, tuple[int, ...]]:
    """Return the dtype's name and the shape, as NumPy would have them, of a tensor or an array."""
    if _torch_of(array):
        return str(array.dtype).removeprefix("torch."), tuple(array.shape)
    items = items_of(array) if is_tensor(array) else array
    return str(items.dtype), items.shape


def pickled_with(value: Any, buffer_callback: Any) -> bytes:
    """Return a pickle in which each of PyTorch's tensors has only its own items."""
    if "torch" not in _modules:
        return _dumps(value, 5, buffer_callback=buffer_callback)
    file = io.BytesIO()
    dump(value, file, buffer_callback)
    return file.getvalue()


def dump(value: Any, file: Any, buffer_callback: Any = None) -> None:
    pickler = pickle.Pickler(file, 5, buffer_callback=buffer_callback)
    if kind := getattr(_modules.get("torch"), "Tensor", None):
        pickler.dispatch_table = {**copyreg.dispatch_table, kind: _reduced}
    pickler.dump(value)


def _reduced(tensor: Any) -> Any:
    """PyTorch's own pickle holds a view's whole storage, and copies it several times."""
    torch = _modules["torch"]
    try:
        items = items_of(tensor) if is_tensor(tensor) and not vars(tensor) else None
    except Unreadable:
        items = None
    if items is None:
        return tensor.__reduce_ex__(5)
    if tensor.requires_grad:
        return operator.methodcaller("requires_grad_"), (tensor.detach(),)
    if _numpy_lacks(tensor.dtype):
        return operator.methodcaller("view", tensor.dtype), (torch.from_numpy(items),)
    return torch.from_numpy, (items if items.flags.forc else items.copy("K"),)
