"""On a dataset from LeRobot's own writer, items equal LeRobotDataset's."""

import json

import pytest
from dataset_reading import read_fixture  # noqa: F401
from lerobot_cases import CASES
from lerobot_items import assert_same_items, oracle_fixture  # noqa: F401


@pytest.mark.parametrize("case", CASES)
def test_items_equal_lerobots(case, oracle, read):
    folder, expected = oracle
    options = {key: ",".join(map(str, value)) if key == "episodes" else value for key, value in CASES[case].items()}
    assert_same_items(read(folder, **options).items, expected[case])


def test_check_finds_nothing_in_lerobots_own_dataset(oracle, ommat):
    report = json.loads(ommat("check", oracle[0], "--json").stdout)
    assert (report["errors"], report["oddities"]) == ([], [])
