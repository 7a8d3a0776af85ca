import ommat
import pytest
from colours import COLOURS


def test_python_gives_the_table_of_the_command_line(job, colours, tmp_path):
    job.run(colours, "--ask", "20%")
    options = {"choices": COLOURS, "embedder": job.embedder, "upstream": job.mock.url, "progress": False}
    labels = ommat.label(colours, prompt="Which?", out=tmp_path / "python", cascade=True, ask="20%", **options)
    assert (tmp_path / "python" / "labels.parquet").read_bytes() == (job.out / "labels.parquet").read_bytes()
    assert labels.answered == 120

    with pytest.raises(ommat.BadInputError, match="ask is for a cascade; add cascade"):
        ommat.label(colours, out=tmp_path / "bad", ask=5, **options)


def test_python_learns_from_examples_without_a_prompt(job, colours, examples):
    ommat.label(colours, examples=examples, embedder=job.embedder, out=job.out, progress=False)
    assert job.right() == 120
