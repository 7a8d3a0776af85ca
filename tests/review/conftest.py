import pytest
from reviewing import ReviewedJob


@pytest.fixture
def job(build, tmp_path):
    job = ReviewedJob(build / "ommat", tmp_path / "out")
    with job.mock:
        yield job
