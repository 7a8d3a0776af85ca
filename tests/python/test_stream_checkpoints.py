"""A checkpoint resumes exactly, in the same layout or in another."""

import copy
import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from frame_streams import ALL, SMALL, indices, planned, through_json
from ommat import BadInputError, FrameStream
from robot_datasets import write_dataset


def ranks_of(folder, count, checkpoints=None, **options):
    streams = [FrameStream(folder, rank=rank, world_size=count, **options) for rank in range(count)]
    for frames in streams if checkpoints else []:
        frames.load_state_dict(through_json(checkpoints))
    return streams


@pytest.mark.parametrize("taken", [0, 1, 12, 60, 100, 101])
def test_a_checkpoint_holds_what_was_handed_on_and_not_what_was_fetched(small, taken):
    before = FrameStream(small, seed=4, pool_size=3)
    before.set_epoch(2)
    seen = indices(before, taken)

    after = FrameStream(small, seed=4, pool_size=3, threads=1)
    after.load_state_dict(through_json(before.state_dict()))
    after.set_epoch(2)
    assert [seen + indices(after)] == planned(4, 2, 3)
    after.set_epoch(3)
    assert [indices(after)] == planned(4, 3, 3)


def test_a_checkpoint_of_another_epoch_gives_way_to_set_epoch(small):
    frames = FrameStream(small)
    indices(frames, 9)
    frames.load_state_dict(frames.state_dict())
    frames.set_epoch(1)
    assert [indices(frames)] == planned(epoch=1)


@pytest.mark.parametrize("options", [{}, {"shuffle": False}])
def test_an_epoch_stays_exact_through_several_world_sizes(small, options):
    seen, checkpoints = [], None
    for world_size, pool_size, taken in [(3, 2, 7), (2, 2, 11), (2, 5, 3), (5, 3, 4), (5, 3, 1), (1, 4, None)]:
        streams = ranks_of(small, world_size, checkpoints, pool_size=pool_size, **options)
        seen += [index for frames in streams for index in indices(frames, taken)]
        checkpoints = [frames.state_dict() for frames in reversed(streams)]
    assert sorted(seen) == ALL


@pytest.mark.parametrize("even", ["pad", "drop"])
def test_evened_counts_stay_even_at_another_world_size(small, even):
    before = ranks_of(small, 4, even=even)
    seen = [index for frames in before for index in indices(frames, 5)]
    rests = [indices(frames) for frames in ranks_of(small, 2, [frames.state_dict() for frames in before], even=even)]
    assert len(rests[0]) == len(rests[1])
    assert len(set(seen + rests[0] + rests[1])) == {"pad": 101, "drop": 100}[even]


def test_the_stored_checkpoints_of_version_1_always_load(small):
    """Never write these again. Three ranks had read 4, 9 and 0 frames; then two took over and read 6 and 13."""
    stored = json.loads((Path(__file__).parent / "checkpoints-version-1.json").read_text())
    first, second = (2, 3, 1, [4, 9, 0]), (3, 2, 1, [6, 13])
    same = planned(7, 1, 3, ranks=2, earlier=[first])
    assert [indices(frames) for frames in ranks_of(small, 2, stored, seed=7, pool_size=3)] == [
        same[0][6:],
        same[1][13:],
    ]
    other = planned(7, 1, 4, ranks=3, earlier=[first, second])
    assert [indices(frames) for frames in ranks_of(small, 3, stored, seed=7, pool_size=4)] == other


def test_a_sampled_stream_resumes_its_draws(small):
    whole = indices(FrameStream(small, coverage="sampled"))
    before, after = (FrameStream(small, coverage="sampled") for _ in range(2))
    seen = indices(before, 40)
    after.load_state_dict(before.state_dict())
    assert seen + indices(after) == whole
    rests = ranks_of(small, 2, [before.state_dict()], coverage="sampled", pool_size=2)
    assert [len(indices(frames)) for frames in rests] == [31, 30]


def test_a_checkpoint_follows_its_dataset_to_another_place(small, tmp_path):
    before, after = FrameStream(small), FrameStream(shutil.copytree(small, tmp_path / "moved"))
    seen = indices(before, 30)
    after.load_state_dict(before.state_dict())
    assert [seen + indices(after)] == planned()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda frames: pickle.loads(pickle.dumps(frames))])
def test_a_copy_keeps_its_options_and_a_loaded_checkpoint(small, clone, monkeypatch):
    monkeypatch.chdir(small.parent)
    frames = FrameStream(small.name, seed=2, rank=1, world_size=2)
    monkeypatch.chdir("/")
    seen = indices(frames, 8)
    frames.load_state_dict(frames.state_dict())
    assert seen + indices(clone(frames)) == planned(2, ranks=2)[1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"seed": 1}, "has seed 0, but this stream has 1"),
        ({"shuffle": False}, "shuffle"),
        ({"coverage": "sampled"}, "coverage exact"),
        ({"cameras": ["top"]}, "cameras"),
        ({"episodes": [0, 1]}, "other episodes"),
        ({"rank": 1}, "of rank 0, worker 0, but this is rank 1"),
        ({"world_size": 3}, "a list of all 2 checkpoints, not 1"),
    ],
)
def test_a_checkpoint_of_another_stream_is_refused(small, options, words):
    with pytest.raises(BadInputError, match=words):
        FrameStream(small, **{"world_size": 2} | options).load_state_dict(FrameStream(small, world_size=2).state_dict())


def test_a_checkpoint_of_another_dataset_is_refused(small, tmp_path):
    other = write_dataset(tmp_path, replace(SMALL, lengths=SMALL.lengths[::-1]))
    with pytest.raises(BadInputError, match="another dataset"):
        FrameStream(other).load_state_dict(FrameStream(small).state_dict())


def test_a_damaged_checkpoint_is_refused_and_changes_nothing(small):
    frames = FrameStream(small)
    loop = iter(frames)
    seen, good = indices(loop, 10), frames.state_dict()
    cases = [
        (good | {"version": 2}, "use a newer ommat"),
        (good | {"handed": 102}, "102 frames of a span that holds 101"),
        (good | {"earlier": [good | {"handed": [1, 2]}]}, "'handed'"),
        ([good, good], "give each one once"),
        ([good, good | {"epoch": 1}], "differ in epoch"),
        ([], "what state_dict"),
    ]
    cases += [(good | {key: value}, "checkpoint") for key in good for value in (None, -1, 0.5, [{1}])]
    for state, words in cases:
        with pytest.raises(BadInputError, match=words):
            frames.load_state_dict(state)
    assert [seen + indices(loop)] == planned()
