"""`fast` on checkpoints with planted outliers, `--precision safe`, and `doctor --model`, which tells the two apart."""

import functools
import json
import shutil

import numpy as np
import ommat as package
import pytest
import tiny_models
from family_cases import pixels
from outlier_models import FAMILIES, read_tensors, write_outlier_model

BOUND = 0.0025


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return functools.cache(lambda name: write_outlier_model(tmp_path_factory.mktemp(name), name))


def changed_model(folder, change):
    file = tiny_models.write_model(folder, "vision") / "model.safetensors"
    tensors = read_tensors(file)
    change(tensors)
    tiny_models.write_safetensors(file, tensors, "BF16")
    return folder


@pytest.fixture(scope="module")
def fragile(tmp_path_factory):
    """Its scores are so large that the least error makes attention pick another token."""

    def sharpen(tensors):
        for name in tensors:
            tensors[name] *= 64 if "q_proj" in name else 1

    return changed_model(tmp_path_factory.mktemp("fragile"), sharpen)


def doctor(ommat, folder, *flags, code=0, kernels=""):
    arguments = ["doctor", "--model", folder, "--threads", 1, "--json", *flags]
    return json.loads(ommat(*arguments, code=code, env={"OMMAT_KERNELS": kernels}).stdout)


@pytest.mark.parametrize("name", FAMILIES)
def test_fast_holds_its_bound_with_outliers(ommat, planted, name):
    # The emulation stands for the CPUs whose encoder has 8-bit inputs with one scale a row.
    for kernels in ["", "amx-emulated"]:
        report = doctor(ommat, planted(name), kernels=kernels)
        assert report["tokens"] >= 64 and 0 < report["mean_kl"] <= BOUND
        assert (report["bound"], report["within_bound"], report["use_instead"]) == (BOUND, True, None)


def test_embeddings_hold_their_bound_with_outliers(planted):
    def embed(precision):
        with package.Embedder(planted("siglip"), precision=precision, threads=1) as embedder:
            return np.concatenate([embedder.images([pixels(44, 44), pixels(90, 60)]), embedder.texts(["a cat", "42"])])

    exact = embed("f32")
    assert (embed("fast") * exact).sum(1).min() >= 0.995
    np.testing.assert_allclose(embed("safe"), exact, atol=2**-11)  # the pooling's weights are products, so are rounded


@pytest.mark.parametrize("name", FAMILIES)
def test_safe_gives_the_bits_of_f32_for_a_sixteen_bit_checkpoint(ommat, root, planted, name):
    picture = [] if name == "llama3" else ["--image", root / "docs/example.png", "--detail", "low"]
    arguments = ["generate", "--model", planted(name), *picture, "--max-tokens", 4, "--json", "--top-logprobs", 5, "Hi"]
    safe, exact = (json.loads(ommat(*arguments, "--precision", each).stdout)["choices"] for each in ("safe", "f32"))
    assert safe == exact and len(safe[0]["logprobs"]["content"]) > 0


def test_safe_is_a_setting_of_its_own(ommat, root, fragile, tmp_path):
    job = [
        "label",
        root / "docs/example.png",
        "--model",
        fragile,
        "--prompt",
        "Hi",
        "--max-tokens",
        1,
        "--out",
        tmp_path,
    ]
    ommat(*job, "--precision", "safe")
    assert "--precision was 'safe'" in ommat(*job, "--precision", "f32", code=2).stderr
    error = ommat("generate", "--model", fragile, "--precision", "safe", "--weights", "q4", "Hi", code=2).stderr
    assert "q4 weights and safe precision exclude each other" in error


def test_past_the_bound_doctor_fails_and_names_a_setting_that_it_has_tried(ommat, fragile):
    report = doctor(ommat, fragile, code=1)
    assert report["mean_kl"] > BOUND and (report["within_bound"], report["use_instead"]) == (False, "--precision safe")
    found = [(each["precision"], each["mean_kl"]) for each in report["settings"]]
    assert found == [("f32", 0), ("fast", report["mean_kl"]), ("safe", 0)]
    assert all(each["first_token_seconds"] > 0 and each["memory_bytes"] > 0 for each in report["settings"])
    text = ommat("doctor", "--model", fragile, "--threads", 1, code=1).stdout
    assert text.endswith("fast is past the bound of 0.0025 on this machine; use --precision safe\n")


def test_doctor_tries_eight_bits_before_it_advises_floats(ommat, tiny_model):
    report = doctor(ommat, tiny_model("vision"), "--weights", "q4", code=1)
    assert report["use_instead"] == "--weights q8"
    assert [each["weights"] for each in report["settings"]] == [None, "q4", "q8"]


def test_safe_is_the_reference_where_f32_may_not_fit(ommat, fragile, tmp_path):
    folder = shutil.copytree(fragile, tmp_path / "model")
    with (folder / "unused.safetensors").open("wb") as sparse:
        sparse.truncate(json.loads(ommat("doctor", "--json").stdout)["total_memory_bytes"])
    report = doctor(ommat, folder, code=1)
    assert [each["precision"] for each in report["settings"]] == ["safe", "fast"]
    assert report["use_instead"] == "--precision safe"


def test_doctor_says_what_it_cannot_check(ommat, tiny_model, tmp_path):
    damaged = changed_model(tmp_path, lambda tensors: tensors["lm_head.weight"][40].fill(np.nan))
    assert "are its files whole?" in ommat("doctor", "--model", damaged, code=1).stderr
    assert "is an embedding model" in ommat("doctor", "--model", tiny_model("siglip"), code=2).stderr
    assert "--model" in ommat("doctor", "--weights", "q4", code=2).stderr
