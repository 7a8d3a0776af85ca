import json

import pytest
from labelling import Job, write_photos


@pytest.fixture
def job(build, tmp_path):
    job = Job(build / "ommat", tmp_path / "job")
    with job.mock:
        yield job


@pytest.fixture
def photos(tmp_path):
    return lambda count: write_photos(tmp_path / "photos", count)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "exports" / "out"


@pytest.fixture
def export(ommat, out):
    """Exports into `out`. The result also has `exported` and `left_out`, unless nothing was written."""

    def run(source, form, *flags, to=out, code=0, **options):
        done = ommat("export", source, "--to", to, "--format", form, "--json", *flags, code=code, **options)
        vars(done).update(json.loads(done.stdout or "{}"))
        return done

    return run
