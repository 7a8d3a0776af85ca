"""What a wheel would hold of this build. packaging/check tries the wheels themselves."""

import importlib
import re
import subprocess

import pytest


@pytest.fixture
def load(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "packaging/wheel")
    return importlib.import_module


def loaded_by(binary):
    listing = subprocess.run(["ldd", binary], check=True, stdout=subprocess.PIPE, text=True).stdout
    return " ".join(line.split()[0] for line in listing.splitlines())


def test_unused_libraries_are_left_out_and_the_used_ones_kept(load, build):
    bundled = " ".join(load("left_out").find_libraries([load("elf").Binary.read(build / "ommat")]))
    assert "libc.so" not in bundled
    used = ("aom", "dav1d", "de265", "openh264", "parquet", "ssl", "stdc++")
    for kept in (bundled, loaded_by(build / "ommat")):
        assert re.findall(r"aws|azure|google|icu|rav1e|Svt|x26[45]|X11", kept) == []
        assert [name for name in used if name not in kept] == []


def test_the_checkouts_module_has_the_whole_libraries_that_pyarrow_and_pyav_share(build):
    if build.name.endswith("san"):
        pytest.skip("the Python package is not built with sanitizers")
    (module,) = build.glob("python/ommat/_core*.so")
    assert "libaws" in loaded_by(module) and "absent" not in loaded_by(module)


@pytest.mark.parametrize(
    ("licence", "is_refused"),
    [
        ("GPL-2.0-or-later", True),
        ("AGPL-3.0-only", True),
        ("MIT AND GPL-2.0-only", True),
        ("(MIT OR Apache-2.0) AND GPL-3.0-only", True),
        ("GPL-2.0-only OR GPL-3.0-only", True),
        ("BSD-3-Clause OR GPL-2.0-only", False),
        ("LGPL-2.1-or-later", False),
        ("GPL-3.0-only WITH GCC-exception-3.1", False),
    ],
)
def test_the_gpl_is_refused(load, licence, is_refused):
    assert load("licences").is_under_gpl(licence) == is_refused
