import ommat
import pyarrow as pa
import pytest
from reviewing import ReviewedJob, name


def test_corrections_come_as_a_dict_or_a_table(build, tmp_path):
    job = ReviewedJob(build / "ommat", tmp_path / "out")
    with job.mock:
        job.label(6)
    assert ommat.review(job.out, next=3).next == job.next(3)

    ommat.review(job.out, corrections={name(1): "blue"})
    table = pa.table({"id": [name(4), name(5)], "answer": ["blue", None]})
    state = ommat.review(job.out, corrections=table, embed=False)
    assert (state.items, state.checked, state.corrected, state.audit) == (6, 2, 2, None)
    assert job.checks() == {name(1): "blue", name(4): "blue"}
    assert ommat.review(job.out, undo=True).checked == 1

    [drawn] = ommat.review(job.out, next=1, audit=True).next
    assert ommat.review(job.out, corrections={drawn: job.answers()[drawn]}, audit=True).audit.right == 1
    with pytest.raises(ommat.BadInputError, match=r"^corrections, row 2: the answer .mauve. is not among"):
        ommat.review(job.out, corrections={name(0): "red", name(2): "mauve"})
    with pytest.raises(ommat.BadInputError, match=r"^next is 0"):
        ommat.review(job.out, next=0)
