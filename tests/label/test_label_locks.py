"""A job's folder on a file system that grants flock to everyone."""

import os
import subprocess
import time

import pytest
from labelling import write_photos


@pytest.fixture(scope="module")
def lax(tmp_path_factory):
    """Variables under which flock always succeeds."""
    library = tmp_path_factory.mktemp("lax") / "flock.so"
    command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=b"int flock(int file, int how) { return 0; }", check=True)
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": str(library), "ASAN_OPTIONS": sanitizer}


def test_a_second_run_is_refused_and_a_killed_one_is_resumed(job, lax, tmp_path):
    photos = write_photos(tmp_path / "photos", 3)
    with job.stalled_at(1, photos, env=os.environ | lax):
        assert "another run is using it" in job.run(photos, env=lax, code=2).stderr
    job.run(photos, env=lax)
    job.assert_whole(3)
    assert list(job.out.glob("*.claim*")) == []


def test_another_machines_claim_holds_until_it_has_been_left_for_a_minute(job, lax, tmp_path):
    photos = write_photos(tmp_path / "photos", 1)
    job.out.mkdir()
    claim = job.out / "journal.sqlite.claim"
    claim.write_text("4194304 another-boot pid:[1]")
    assert "another run is using it" in job.run(photos, env=lax, code=2).stderr
    os.utime(claim, (0, time.time() - 61))
    job.run(photos, env=lax)
    job.assert_whole(1)
