import os

from frame_streams import small_fixture  # noqa: F401

# A module that is built with a sanitizer cannot be loaded into an ordinary Python.
if os.environ.get("OMMAT_BUILD_DIR", "").endswith("san"):
    collect_ignore_glob = ["test_*.py"]
