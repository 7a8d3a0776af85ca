"""A dataset from LeRobot's own writer, and the items that its own reader gave."""

import io
import lzma

import numpy as np
import pytest
from lerobot_cases import CASES, DEPTH, RECORDING, TOP


@pytest.fixture(scope="session", name="oracle")
def oracle_fixture():
    """The dataset's folder, and LeRobot's items for each case."""
    arrays = np.load(io.BytesIO(lzma.decompress((RECORDING / "items.npz.xz").read_bytes())))

    def items_of(case):
        columns = {name.removeprefix(f"{case}/"): arrays[name] for name in arrays if name.startswith(f"{case}/")}
        assert columns, f"the case '{case}' is not recorded; run ./run references lerobot"
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

    return RECORDING / "dataset", {case: items_of(case) for case in CASES}


def assert_same_items(items, expected):
    for ours, theirs in zip(items, expected, strict=True):
        assert ours.keys() == theirs.keys()
        for key, wanted in theirs.items():
            if isinstance(wanted, str):
                assert ours[key] == wanted
                continue
            value = np.asarray(ours[key])
            if value.dtype == np.uint8:
                value = value / np.float32(255)
            assert (value.shape, value.dtype) == (wanted.shape, wanted.dtype), key
            # Depth is in whole millimetres, and two implementations of exp() may differ by one after rounding.
            assert np.allclose(value, wanted, rtol=0, atol={TOP: 2.001 / 255, DEPTH: 1}.get(key, 0)), key
