"""Labels a dataset on two Ray nodes that have only the installed ommat: cluster.py INPUTS"""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
from ray_cluster import Cluster  # noqa: E402

inputs = Path(sys.argv[1])
with contextlib.closing(Cluster({})) as cluster:
    cluster.add_node()
    cluster.add_node()
    command = [str(Path(sys.executable).with_name("ommat")), "label", f"{inputs}/dataset", "--prompt", "Open?"]
    command += ["--model", f"{inputs}/models/vision", "--max-tokens", "1", "--camera", "observation.images.top"]
    command += ["--out", "spread", "--ray", cluster.address]
    said = subprocess.check_output(command, env=os.environ | cluster.variables, text=True)
assert "21 items labelled" in said, said
print("two Ray nodes labelled a dataset")
