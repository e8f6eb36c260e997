"""Makes the model file that every later release must open, and notes the scores that it must give.

    PYTHONPATH=tests python tests/storage/make_version_1.py

Once a release is out, never make these again: a failure on them means that users' files would break.
"""

import json
import lzma
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from every_model import EVERY_MODEL, described_data, scores_of_members, with_every_part

import recblend as rb
from recblend.hybrids.members import MAX_MEMBERS

HERE = Path(__file__).parent

if __name__ == "__main__":
    models = list(EVERY_MODEL.values())
    teams = [rb.Weighted(models[start : start + MAX_MEMBERS]) for start in range(0, len(models), MAX_MEMBERS)]
    rec = rb.train(described_data(), rb.Weighted(teams))
    team, *other_teams = rec.scorer.members
    auto, *others = team.members
    team = replace(team, members=(with_every_part(auto, rec.data), *others))
    rec = replace(rec, scorer=replace(rec.scorer, members=(team, *other_teams)))
    with TemporaryDirectory() as folder:
        rec.save(Path(folder, "model"))
        (HERE / "version-1.recblend.xz").write_bytes(lzma.compress(Path(folder, "model").read_bytes()))
    lines = [json.dumps([name, *scores]) for name, scores in zip(EVERY_MODEL, scores_of_members(rec), strict=True)]
    (HERE / "version-1.jsonl").write_text("\n".join(lines) + "\n")
