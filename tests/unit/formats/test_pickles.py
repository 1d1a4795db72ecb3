import io
import os
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
import torch

from vqa_cl.formats.pickles import load_pickle, load_torch

ARRAY = np.arange(600, dtype=np.float32).reshape(20, 30)


def saved(content, zipped):
    file = io.BytesIO()
    torch.save(content, file, _use_new_zipfile_serialization=zipped)
    return file.getvalue()


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("array", [ARRAY, ARRAY.T, ARRAY.astype(">i8"), ARRAY[:0]])
def test_plain_data_in_every_protocol(protocol, array):
    if not array.size and protocol < 3:
        array = ARRAY[:1, :1]  # Old protocols spell empty bytes as a call.
    found = load_pickle(io.BytesIO(pickle.dumps([{"é": (1, 2.5)}, np.int64(7), array], protocol)))
    assert found[:2] == [{"é": (1, 2.5)}, 7]
    np.testing.assert_array_equal(np.asarray(found[2]), array)


def test_an_array_as_python_2_pickles_it():
    raw = ARRAY.tobytes()
    stream = (
        b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x14K\x1e\x86cnumpy\ndtype\nU\x02f4K\x00K\x01\x87R"
        b"(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89T" + struct.pack("<I", len(raw)) + raw + b"tb."
    )
    np.testing.assert_array_equal(np.asarray(load_pickle(io.BytesIO(stream))), ARRAY)


@pytest.mark.parametrize("zipped", [False, True])
def test_tensors_that_are_views_of_one_storage(zipped):
    tensor = torch.tensor(ARRAY)
    found = load_torch(saved([tensor.T, tensor[3:, 1::2], tensor.half()], zipped))
    np.testing.assert_equal(found, [ARRAY.T, ARRAY[3:, 1::2], ARRAY])


def test_nothing_is_run(tmp_path):
    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for read in (
        lambda: load_pickle(io.BytesIO(pickle.dumps([Runs()]))),
        lambda: load_torch(saved({"a": Runs()}, zipped=True)),
        lambda: load_torch(saved({"a": Runs()}, zipped=False)),
    ):
        with pytest.raises(ValueError, match=r"would run \w+\.mkdir"):
            read()
    assert not (tmp_path / "ran").exists()
    with pytest.raises(ValueError, match="not of numbers"):
        load_pickle(io.BytesIO(pickle.dumps(np.array([{}]))))


@pytest.mark.parametrize("protocol", [3, 4])
def test_condensed_arrays_do_not_stay_in_memory(tmp_path, protocol):
    path = tmp_path / "big.pkl"
    path.write_bytes(pickle.dumps([np.full(20_000, n, np.float32) for n in range(200)], protocol))
    tracemalloc.start()
    with path.open("rb") as file:
        found = load_pickle(file, lambda array: float(array.max()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [array.value for array in found] == list(range(200))
    assert peak < path.stat().st_size / 10
