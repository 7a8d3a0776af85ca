"""The build refuses a room that reaches upwards or sideways."""

import subprocess

import pytest


@pytest.fixture
def build_room(root, tmp_path):
    def build(room, uses, include):
        for name, content in {
            "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.28)\nproject(rooms CXX)\n"
            f'include("{root}/cmake/rooms.cmake")\nadd_library(ommat_base INTERFACE)\nadd_subdirectory(src/{room})\n',
            f"src/{room}/CMakeLists.txt": f"ommat_room({room} USES {uses})\n",
            f"src/{room}/a.cpp": f'#include "{include}"\n',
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


def test_a_room_may_use_one_below(build_room):
    assert build_room("kernels", "base", "base/b.h")[0] == 0


@pytest.mark.parametrize(
    ("uses", "include", "words"),
    [
        ("base", "engine/b.h", "reaches outside"),
        ("base", "../engine/b.h", "reaches outside"),
        ("engine", "base/b.h", "not below it"),
        ("media", "base/b.h", "not below it"),
    ],
)
def test_it_may_use_no_other(build_room, uses, include, words):
    code, output = build_room("kernels", uses, include)
    assert code != 0
    assert words in output
