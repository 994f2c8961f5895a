"""The migration notebook asserts that the frameworks agree. Its PyTorch cells need that installed."""

import importlib.util
import json
import re

from helpers import ROOT, run_python


def test_frameworks_agree(tmp_path):
    has_torch = bool(importlib.util.find_spec("torch"))
    cells = json.loads((ROOT / "notebooks/migration.ipynb").read_bytes())["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    code = "\n".join(source for source in sources if has_torch or "torch" not in source)
    outcome = run_python("-c", code.replace("range(300)", "range(60)"), cwd=tmp_path)
    assert outcome.status == 0, outcome.err
    differences = re.findall(r"(Keras|PyTorch) .* difference is (\S+)", outcome.out)
    assert [name for name, _ in differences] == ["Keras"] * 3 + ["PyTorch"] * 3 * has_torch
    assert all(float(difference) < 0.01 for _, difference in differences)
    if has_torch:
        assert float(re.search(r"plain transpose: (\S+)", outcome.out)[1]) < 0.3
        assert outcome.out.split()[-5::2] == ["0.088", "0.022", "0.010"]
