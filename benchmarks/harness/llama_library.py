"""The library of llama-server's build, through llama-cpp-python's bindings: it quantises, and gives whole logits."""

import ctypes
import functools
import importlib
import os
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.llama import SOURCE, built_server, run
from harness.setting import PEERS, model_folder

Floats = NDArray[np.float32]


@functools.cache
def bindings() -> Any:
    os.environ["LLAMA_CPP_LIB_PATH"] = str(built_server().parent)
    # The package's own __init__ would import its chat layer, and all that this depends on.
    sys.modules["llama_cpp"] = package = types.ModuleType("llama_cpp")
    package.__path__ = [str(SOURCE.parents[1] / "llama_cpp")]
    library = importlib.import_module("llama_cpp.llama_cpp")
    library.llama_backend_init()
    return library


def q4_0_file(model: str) -> Path:
    """The text model, as `llama-quantize Q4_0` makes it from float32."""
    file = PEERS / f"{model.split('/')[1]}-q4_0.gguf"
    if not file.exists():
        llama, exact, partial = bindings(), file.with_suffix(".f32"), file.with_suffix(".partial")
        run(
            sys.executable,
            SOURCE / "convert_hf_to_gguf.py",
            model_folder(model),
            "--outtype",
            "f32",
            "--outfile",
            exact,
        )
        settings = llama.llama_model_quantize_default_params()
        settings.ftype = llama.LLAMA_FTYPE_MOSTLY_Q4_0
        if llama.llama_model_quantize(bytes(exact), bytes(partial), ctypes.byref(settings)) != 0:
            raise RuntimeError(f"llama.cpp could not quantise {exact}")
        exact.unlink()
        partial.rename(file)
    return file


class LlamaDecoder:
    def __init__(self, file: Path, threads: int, flash_attention: bool = True) -> None:
        llama = bindings()
        model = llama.llama_model_load_from_file(bytes(file), llama.llama_model_default_params())
        settings = llama.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = 2048, threads, threads
        settings.flash_attn_type = int(flash_attention)
        self.width: int = llama.llama_model_n_embd(model)
        self._context = llama.llama_init_from_model(model, settings)
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def last_logits(self, embeddings: Floats, count: int, start: int = 0) -> Floats:
        """After each of the last `count` rows, which follow the first `start` rows that it has seen."""
        llama = bindings()
        rows, width = embeddings.shape
        llama.llama_memory_seq_rm(llama.llama_get_memory(self._context), 0, start, -1)
        batch = llama.llama_batch_init(rows, width, 1)
        batch.n_tokens = rows
        np.ctypeslib.as_array(batch.embd, (rows, width))[:] = embeddings
        for row in range(rows):
            batch.pos[row], batch.n_seq_id[row], batch.seq_id[row][0] = start + row, 1, 0
            batch.logits[row] = row >= rows - count
        status = llama.llama_decode(self._context, batch)
        llama.llama_batch_free(batch)
        if status != 0:
            raise RuntimeError(f"llama_decode returned {status}")
        return np.array(np.ctypeslib.as_array(llama.llama_get_logits(self._context), (count, self._vocabulary)))
