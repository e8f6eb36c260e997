"""Records what a release stores: its names, and a file of every model with the scores that it gives.

    PYTHONPATH=tests python tests/storage/release.py

Run it last before a release. Never run it again for a release that is out: if its tests fail, users' files break too.
"""

import json
import lzma
from pathlib import Path
from tempfile import TemporaryDirectory

from every_model import EVERY_MODEL, described_data, scores_of_members

import recblend as rb
from recblend.hybrids.members import MAX_MEMBERS
from recblend.storage import schema

FOLDER = Path(__file__).parent / "released"

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    names = [" ".join([name, *entry["fields"]]) for name, entry in sorted(schema.entries().items())]
    (FOLDER / f"{rb.__version__}.names").write_text("\n".join(names) + "\n")
    models = list(EVERY_MODEL.values())
    teams = [rb.Weighted(models[start : start + MAX_MEMBERS]) for start in range(0, len(models), MAX_MEMBERS)]
    rec = rb.train(described_data(), rb.Weighted(teams))
    with TemporaryDirectory() as folder:
        rec.save(Path(folder, "model"))
        (FOLDER / f"{rb.__version__}.recblend.xz").write_bytes(lzma.compress(Path(folder, "model").read_bytes()))
    lines = [json.dumps([name, *scores]) for name, scores in zip(EVERY_MODEL, scores_of_members(rec), strict=True)]
    (FOLDER / f"{rb.__version__}.jsonl").write_text("\n".join(lines) + "\n")
