"""This CPU's matrix multiplication rates on the vision encoder's shapes, in G operations a second."""

import ctypes
import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from harness.setting import BUILD

ROWS = 1024
SHAPES = [(768, 2304), (768, 768), (768, 3072), (3072, 768)]  # inputs and outputs of a block's four layers
BLOCK_OPERATIONS = sum(2 * ROWS * inputs * outputs for inputs, outputs in SHAPES)
TILE_OPERATIONS = 12 * (BLOCK_OPERATIONS + 4 * ROWS * ROWS * 768)


def best_rate(calls: list[Callable[[], int]]) -> float:
    times = []
    for _ in range(12):
        start = time.perf_counter()
        if any(call() for call in calls):
            raise RuntimeError("oneDNN refused a multiplication")
        times.append(time.perf_counter() - start)
    return BLOCK_OPERATIONS / min(times) / 1e9


def onednn_rates() -> dict[str, float]:
    library = ctypes.CDLL(str(Path(sys.prefix) / "lib" / "libdnnl.so"))
    plain, one, zero = ctypes.c_char(b"N"), ctypes.c_float(1), ctypes.c_float(0)
    no_offset = (ctypes.c_int32 * 1)()
    floats: list[Callable[[], int]] = []
    integers: list[Callable[[], int]] = []
    for inputs, outputs in SHAPES:
        m, n, k = (ctypes.c_int64(size) for size in (ROWS, outputs, inputs))
        sizes = [(ROWS, inputs), (inputs, outputs), (ROWS, outputs)]
        a, b, c = (np.ones(size, np.float32).ctypes for size in sizes)
        floats.append(partial(library.dnnl_sgemm, plain, plain, m, n, k, one, a, k, b, n, zero, c, n))
        a, b, c = (np.ones(size, kind).ctypes for size, kind in zip(sizes, ["u1", "i1", "i4"], strict=True))
        arguments = (plain, plain, ctypes.c_char(b"F"), m, n, k, one, a, k, 0, b, n, 0, zero, c, n, no_offset)
        integers.append(partial(library.dnnl_gemm_u8s8s32, *arguments))
    return {"oneDNN, float32": best_rate(floats), "oneDNN, u8 x s8": best_rate(integers)}


def own_rates(threads: int) -> dict[str, float]:
    output = subprocess.run([BUILD / "kernel_rates", str(threads)], check=True, capture_output=True).stdout
    return {f"ommat, {name}": rate for name, rate in json.loads(output)["encoder_linear"].items()}


if __name__ == "__main__":
    print(json.dumps(onednn_rates()))
