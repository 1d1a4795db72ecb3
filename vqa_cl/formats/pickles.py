"""Pickles and `torch.save` files from strangers, read without running anything they name.

Only containers, numbers, strings and numeric arrays can come out. Arrays and tensors are rebuilt
here from their bytes, also those that Python 2 wrote, which `torch.load` cannot read safely.
"""

import io
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

LARGE_BYTES = 1024
_STORAGES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}

Condense = Callable[[NDArray[Any]], Any]


class Array:
    """A pickled numpy array. `np.asarray` unwraps it."""

    __slots__ = ("_condense", "value")

    def __init__(self, condense: Condense) -> None:
        self._condense = condense

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, raw = state[-4:]
        self.value = self._condense(dtype.read(raw).reshape(shape, order="F" if fortran else "C"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.value, dtype)


def load_pickle(file: IO[bytes], condense: Condense = np.asarray) -> Any:
    """Read a pickle of plain data. Raises ValueError if it is damaged or names anything else.

    Each array passes through `condense` as it is read, so the file can be larger than memory.
    """
    return _Unpickler(file, condense).read()


def load_torch(content: bytes) -> Any:
    """Read a `torch.save` file, old or zipped, with its tensors as numpy arrays."""
    try:
        return _zipped(content) if content.startswith(b"PK") else _legacy(content)
    except (zipfile.BadZipFile, KeyError, StopIteration, TypeError) as error:
        raise ValueError("it cannot be read as a file of torch's") from error


def _zipped(content: bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        root = archive.namelist()[0].partition("/")[0]

        def storage(dtype: str, key: str, _: int) -> NDArray[Any]:
            return np.frombuffer(archive.read(f"{root}/data/{key}"), dtype)

        return _Unpickler(archive.open(f"{root}/data.pkl"), np.asarray, storage).read()


def _legacy(content: bytes) -> Any:
    """Read torch's old format: three header pickles, the object, the storages' keys and bytes."""
    file = io.BytesIO(content)
    storages: dict[str, NDArray[Any]] = {}

    def storage(dtype: str, key: str, size: int) -> NDArray[Any]:
        if size > len(content):
            raise ValueError("a tensor is larger than the file")
        return storages.setdefault(key, np.empty(size, dtype))

    *_, found, keys = (_Unpickler(file, np.asarray, storage).read() for _ in range(5))
    for key in keys:
        file.seek(8, io.SEEK_CUR)
        array = storages.pop(key)
        if file.readinto(array.data) != array.nbytes:
            raise ValueError("it is cut short")
    if storages:
        raise ValueError("a tensor has no data")
    return found


class _Dtype:
    __slots__ = ("_dtype",)

    def __init__(self, code: str) -> None:
        self._dtype = np.dtype(str(code))
        if self._dtype.kind not in "biuf":
            raise ValueError(f"it holds an array of {self._dtype}, not of numbers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._dtype = self._dtype.newbyteorder(state[1])

    def read(self, raw: str | bytes) -> NDArray[Any]:
        return np.frombuffer(raw.encode("latin1") if isinstance(raw, str) else raw, self._dtype)


class _Memo(dict[int, Any]):
    """An unpickler's memo that forgets arrays' raw bytes, which no pickle refers to twice."""

    def __setitem__(self, key: int, value: Any) -> None:
        parts = value if isinstance(value, tuple) else (value,)
        large = any(isinstance(p, bytes | bytearray) and len(p) > LARGE_BYTES for p in parts)
        super().__setitem__(key, None if large else value)


def _tensor(
    storage: NDArray[Any], offset: int, shape: Sequence[int], strides: Sequence[int], *_: object
) -> NDArray[Any]:
    step = storage.itemsize
    view = np.ndarray(shape, storage.dtype, storage, offset * step, [s * step for s in strides])
    if view.size > storage.size:
        raise ValueError("a tensor is larger than its data")
    return view


class _Unpickler(pickle._Unpickler):
    """Reads only plain data. It builds on the Python unpickler, whose memo can be replaced."""

    def __init__(
        self,
        file: IO[bytes],
        condense: Condense,
        storage: Callable[[str, str, int], NDArray[Any]] | None = None,
    ) -> None:
        super().__init__(file, encoding="latin1")
        self.memo = _Memo()
        self._condense = condense
        self._storage = storage

    def read(self) -> Any:
        """The next object in the file. Raises ValueError if it is damaged."""
        try:
            return self.load()
        except (ValueError, OSError):
            raise
        except Exception as error:  # What a damaged pickle raises depends on the damage.
            raise ValueError("it cannot be read as a pickle of plain data") from error

    def find_class(self, module: str, name: str) -> Any:
        """A harmless stand-in for a name in the pickle. Any name without one is refused."""
        package = module.partition(".")[0].replace("__builtin__", "builtins")
        if package == "torch" and name in _STORAGES:
            return _STORAGES[name]
        stand_ins: dict[str, Any] = {
            "_codecs.encode": lambda text, _: text.encode("latin1"),
            "builtins.set": lambda items=(): set(items),
            "collections.OrderedDict": lambda items=(): OrderedDict(items),
            "numpy.ndarray": None,  # Only ever an argument of `_reconstruct`.
            "numpy.dtype": lambda code, *_: _Dtype(code),
            "numpy._reconstruct": lambda *_: Array(self._condense),
            "numpy._frombuffer": self._from_buffer,
            "numpy.scalar": lambda dtype, raw: dtype.read(raw).item(),
            "torch._rebuild_tensor": lambda *parts: _tensor(*parts),
            "torch._rebuild_tensor_v2": lambda *parts: _tensor(*parts),
        }
        if f"{package}.{name}" not in stand_ins:
            raise ValueError(f"it would run {module}.{name}, and only plain data is read")
        return stand_ins[f"{package}.{name}"]

    def persistent_load(self, identity: Any) -> NDArray[Any]:
        """The data of a tensor, which torch stores outside the pickle."""
        kind, dtype, key, _, size, *_ = identity
        if kind != "storage" or self._storage is None or dtype not in _STORAGES.values():
            raise ValueError("it refers to something other than a tensor's data")
        return self._storage(dtype, key, size)

    def _from_buffer(self, raw: bytes, dtype: _Dtype, shape: Sequence[int], order: str) -> Array:
        array = Array(self._condense)
        array.__setstate__((shape, dtype, order == "F", raw))
        return array
