"""FrameDataset under torch's loaders."""

import pickle

import pytest
import torch
from frame_streams import ALL, indices, planned
from lerobot_cases import CASES
from lerobot_items import assert_same_items, oracle_fixture  # noqa: F401
from ommat import BadInputError
from ommat.torch import FrameDataset
from robot_datasets import read_index
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

pytestmark = pytest.mark.filterwarnings(
    "ignore:This process .* is multi-threaded", "ignore:This DataLoader will create"
)


def dataset(folder, **options):
    return FrameDataset(folder, **{"cameras": ["top"], "pool_size": 3} | options)


def only_indices(items):
    return indices(items)


def loader_of(frames, workers, kind=StatefulDataLoader, **options):
    return kind(frames, batch_size=4, num_workers=workers, collate_fn=only_indices, **options)


def batches(loader, count=None):
    return [batch for _, batch in zip(range(count if count is not None else 1000), loader, strict=False)]


@pytest.mark.parametrize("case", CASES)
def test_items_equal_lerobots(case, oracle):
    folder, expected = oracle
    frames = FrameDataset(folder, **CASES[case])
    for items in (sorted(frames, key=lambda item: item["index"]), list(map(frames.read, range(len(frames))))):
        values = [value for item in items for value in item.values() if not isinstance(value, str)]
        assert all(isinstance(value, torch.Tensor) and value.dtype != torch.uint8 for value in values)
        assert_same_items(items, expected[case])


def test_batches_hold_tensors_that_show_their_index(small):
    seen = []
    for batch in DataLoader(FrameDataset(small), batch_size=16, num_workers=2):
        assert (batch["wrist"].dtype, batch["wrist"].shape[1:]) == (torch.float32, (3, 32, 48))
        for number, camera in enumerate(["top", "wrist"]):
            shown = [read_index(255 * picture.numpy()) for picture in batch[camera]]
            assert shown == [(index, number) for index in batch["index"].tolist()]
        seen += batch["index"].tolist()
    assert sorted(seen) == ALL


def test_uint8_and_transforms(small):
    plain = FrameDataset(small, return_uint8=True).read(5)
    flipped = FrameDataset(small, image_transforms=lambda picture: picture.flip(-1)).read(5)
    assert plain["top"].dtype == torch.uint8
    assert torch.equal(flipped["top"], plain["top"].flip(-1) / 255)


def test_each_rank_and_worker_reads_its_span(small):
    spans = planned(pool_size=3, ranks=2, workers=3)
    for rank in range(2):
        frames = dataset(small, rank=rank, world_size=2)
        found = batches(loader_of(frames, 3, DataLoader))
        own = spans[3 * rank : 3 * rank + 3]
        assert sorted(found) == sorted(span[at : at + 4] for span in own for at in range(0, len(span), 4))
        assert len(frames) == sum(map(len, own))


def test_the_rank_comes_from_torch_distributed(small, monkeypatch):
    for name, value in {"is_initialized": True, "get_rank": 2, "get_world_size": 3}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    assert indices(dataset(small)) == planned(pool_size=3, ranks=3)[2]
    assert indices(dataset(small, world_size=1)) == planned(pool_size=3)[0]


@pytest.mark.parametrize("options", [{}, {"persistent_workers": True, "multiprocessing_context": "spawn"}])
def test_set_epoch_reaches_the_workers(small, options):
    frames = dataset(small)
    loader = DataLoader(frames, batch_size=None, num_workers=1, **options)
    for epoch in (0, 3):
        frames.set_epoch(epoch)
        assert [indices(loader)] == planned(epoch=epoch, pool_size=3)


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_a_stateful_loader_resumes_exactly_and_then_starts_the_next_epoch(small, workers, persistent):
    def new_loader(epoch):
        frames = dataset(small)
        frames.set_epoch(epoch)
        return loader_of(frames, workers, persistent_workers=persistent)

    seen, state = [], None
    for count in (5, 8, None):
        loader = new_loader(1)
        if state:
            loader.load_state_dict(pickle.loads(state))
        seen += batches(loader, count)
        state = pickle.dumps(loader.state_dict())
    assert seen == batches(new_loader(1))
    assert sorted(sum(seen, [])) == ALL

    loader.dataset.set_epoch(2)
    assert batches(loader) == batches(new_loader(2)) != seen


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_loader_that_was_saved_at_an_epochs_end_goes_on_with_the_next(small, workers):
    before, after, fresh = (loader_of(dataset(small), workers) for _ in range(3))
    list(before)
    after.load_state_dict(before.state_dict())
    for loader in (after, fresh):
        loader.dataset.set_epoch(1)
    assert batches(after) == batches(fresh)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_loader_resumes_the_saved_epoch_without_set_epoch(small, workers):
    before, after = (loader_of(dataset(small), workers) for _ in range(2))
    before.dataset.set_epoch(4)
    seen = batches(before, 7)
    after.load_state_dict(before.state_dict())
    assert sorted(sum(seen + batches(after), [])) == ALL


def test_the_states_of_all_loaders_resume_with_other_ranks_and_workers(small):
    seen, states = [], None
    for world_size, workers, count in [(2, 2, 3), (3, 0, 2), (1, 3, 4), (2, 1, None)]:
        loaders = [loader_of(dataset(small, rank=rank, world_size=world_size), workers) for rank in range(world_size)]
        for loader in loaders:
            if states:
                loader.dataset.load_state_dict(states)
            loader.dataset.set_epoch(6)
            seen += sum(batches(loader, count), [])
        states = [loader.state_dict() for loader in loaders]
    assert sorted(seen) == ALL
    # The checkpoint is used once.
    assert sorted(index for loader in loaders for batch in loader for index in batch) == ALL


def test_a_plain_loaders_dataset_has_no_state_to_give(small):
    frames = dataset(small)
    batches(loader_of(frames, 1, DataLoader), 2)
    with pytest.raises(BadInputError, match="StatefulDataLoader"):
        frames.state_dict()
