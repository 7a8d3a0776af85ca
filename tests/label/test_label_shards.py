"""--shard and --merge: several processes, one folder."""

import contextlib

from labelling import number_of, read_numbers, say
from robot_datasets import Spec, write_dataset
from servers import PATIENCE


def test_shards_that_start_together_equal_one_run(job, photos, tmp_path):
    source = photos(90)
    job.mock.script = lambda call: say(call, f"{number_of(call)} {call.body['seed']}")
    with contextlib.ExitStack() as stack:
        flags = ["--temperature", 1, "--seed", 7]
        shards = [stack.enter_context(job.running(source, *flags, "--shard", f"{i}/4")) for i in range(1, 5)]
        assert [shard.wait(PATIENCE) for shard in shards] == [0] * 4
    assert job.asked() == dict.fromkeys(range(90), 1)
    job.run(source, *flags, "--out", tmp_path / "alone")
    assert (job.out / "labels.parquet").read_bytes() == (tmp_path / "alone" / "labels.parquet").read_bytes()
    assert len({text.split()[1] for text in job.column("answer")}) == 90


def test_a_merge_names_the_missing_shard(job, photos):
    source = photos(9)
    assert "holds no job to merge" in job.run(source, "--merge", code=2).stderr
    assert "waits for 2 more shards" in job.run(source, "--shard", "0/3").stdout
    job.run(source, "--shard", "2/3")
    refusal = job.run(source, "--merge", code=1).stderr
    assert "3 of 9 items have no result yet; missing or unfinished: shard 1/3" in refusal
    assert not (job.out / "labels.parquet").exists()

    assert "--prompt was" in job.run(source, "--shard", "1/3", "--prompt", "Other?", code=2).stderr
    job.run(source, "--shard", "1/3")
    job.assert_whole(9)
    (job.out / "labels.parquet").unlink()
    job.run(source, "--merge")
    job.assert_whole(9)
    assert job.asked() == dict.fromkeys(range(9), 1)


def test_a_running_shard_is_not_crossed_and_a_killed_one_is_taken_over(job, photos):
    source = photos(12)
    with job.stalled_at(6, source, "--shard", "0/2"):
        for flags in [], ["--shard", "0/2"], ["--shard", "1/3"]:
            assert "another run is using it" in job.run(source, *flags, code=2).stderr
        job.run(source, "--shard", "1/2")
        assert "shard 0/2 (still running)" in job.run(source, "--merge", code=1).stderr
    assert "3 of 12 items have no result yet" in job.run(source, "--merge", code=1).stderr

    job.run(source, "--shard", "0/5")
    job.run(source)
    job.assert_whole(12)
    assert job.asked() == dict.fromkeys(range(12), 1) | {6: 2}


def test_the_draft_of_a_worker_that_was_killed_while_saving_is_removed(job, photos):
    parts = job.out / "parts"
    parts.mkdir(parents=True)
    for name in ".ommat-0123456789abcdef.tmp", "notes.txt":
        (parts / name).write_text("half a part")
    job.run(photos(2))
    assert [file.name for file in parts.iterdir()] == ["notes.txt"]


def test_a_shard_retries_only_its_own_failures(job, photos):
    source = photos(4)
    job.mock.script = lambda call: call.refuse(400) if number_of(call) < 2 else read_numbers(call)
    for shard in "01":
        job.run(source, "--shard", f"{shard}/2", code=1)
    job.mock.script = read_numbers
    job.run(source, "--shard", "1/2", "--retry-failed", code=1)
    assert job.column("answer") == [None, "1", "2", "3"]


def test_an_episode_goes_to_one_shard_and_spare_shards_have_nothing_to_do(job, tmp_path):
    source = write_dataset(tmp_path / "robot", Spec((5, 3, 4)))
    shares = []
    for shard in (3, 1, 0, 2):
        job.run(source, "--shard", f"{shard}/4")
        shares.append(sorted(job.asked()))
    assert shares == [[], [5, 6, 7], [0, 1, 2, 3, 4], [8, 9, 10, 11]]
    assert job.column("answer") == [str(index) for index in range(12)]
