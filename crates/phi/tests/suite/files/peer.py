"""peer.py OURS THEIRS: checks the file that Scull wrote, and writes the same tensors itself."""

import math
import sys

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

METADATA = {"version": "1", "note": '"\u00e9"\n'}
TYPES = {
    "bool": np.dtype(bool),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "ui" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
}


def main(ours: str, theirs: str) -> None:
    expected = {}
    for name, dtype in TYPES.items():
        for shape in ([3, 1], [], [0, 2]):
            data = np.arange(1, 1 + math.prod(shape) * dtype.itemsize, dtype=np.uint8)
            if name == "bool":
                data %= 2
            expected[f"{name} {shape}"] = data.view(dtype).reshape(shape)

    loaded = load_file(ours)
    assert loaded.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(loaded[name], array, err_msg=name, strict=True)
    with safe_open(ours, framework="numpy") as file:
        assert file.metadata() == METADATA
    save_file(expected, theirs, metadata=METADATA)


if __name__ == "__main__":
    main(*sys.argv[1:])
