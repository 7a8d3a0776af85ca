"""The build refuses a module that reaches upwards or sideways."""

import subprocess

import pytest


@pytest.fixture
def build_module(root, tmp_path):
    def build(module, uses, include):
        for name, content in {
            "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.28)\nproject(modules CXX)\n"
            f'include("{root}/cmake/modules.cmake")\nadd_library(ommat_base INTERFACE)\n'
            f"add_subdirectory(src/{module})\n",
            f"src/{module}/CMakeLists.txt": f"ommat_module({module} USES {uses})\n",
            f"src/{module}/a.cpp": f'#include "{include}"\n',
            "src/base/b.h": "",
            "src/engine/b.h": "",
        }.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)
        script = "cmake -G Ninja -B build && cmake --build build"
        done = subprocess.run(
            script, shell=True, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        return done.returncode, " ".join(done.stdout.split())

    return build


def test_a_module_may_use_one_below(build_module):
    assert build_module("kernels", "base", "base/b.h")[0] == 0


@pytest.mark.parametrize(
    ("uses", "include", "words"),
    [
        ("base", "engine/b.h", "reaches outside"),
        ("base", "../engine/b.h", "reaches outside"),
        ("engine", "base/b.h", "not below it"),
        ("media", "base/b.h", "not below it"),
    ],
)
def test_it_may_use_no_other(build_module, uses, include, words):
    code, output = build_module("kernels", uses, include)
    assert code != 0
    assert words in output
