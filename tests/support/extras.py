"""A pytest plugin that splits the tests in two: those marked `extras` run with --extras, and the rest without."""

import pytest

NEEDS = "PyTorch, Ray, S3 or client frameworks"
# These cannot even be imported without the extras, so they cannot mark themselves.
MODULES = {"test_torch_dataset.py"}


def pytest_addoption(parser):
    parser.addoption("--extras", action="store_true", help=f"run only the tests that need {NEEDS}")


def pytest_configure(config):
    config.addinivalue_line("markers", f"extras: needs {NEEDS}, and runs only with --extras")


def pytest_ignore_collect(collection_path, config):
    if collection_path.name in MODULES and not config.getoption("extras"):
        return True
    return None


def pytest_itemcollected(item):
    if item.path.name in MODULES:
        item.add_marker(pytest.mark.extras)


def pytest_collection_modifyitems(config, items):
    groups = {False: [], True: []}
    for item in items:
        groups[item.get_closest_marker("extras") is not None].append(item)
    wanted = config.getoption("extras")
    items[:] = groups[wanted]
    config.hook.pytest_deselected(items=groups[not wanted])


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("extras"):
        terminalreporter.write_line(f"To run the tests that need {NEEDS}: ./run test --extras")
