"""What training tells a person about the model."""

from collections.abc import Mapping

from recblend.auto import audience, cold_items
from recblend.auto.profile import Profile
from recblend.auto.scenarios import SCENARIOS
from recblend.ranking.fitting import Quality
from recblend.ranking.pipeline import Pipeline

HELD_OUT = {
    "random": "events picked at random",
    "next": "each user's latest events",
    "future": "the latest stretches of the log",
}
TITLES = {one.name: one.title for one in reversed(SCENARIOS)} | {
    cold_items.SCENARIO: "new items, among themselves",
    audience.SCENARIO: "audiences of items",
}
RIVALS = {cold_items.SCENARIO: "chance", audience.SCENARIO: "the most active users"}
CLEAR_LEAD = 2  # standard errors


def summary_of(pipeline: Pipeline, profile: Profile, qualities: Mapping[str, Quality]) -> tuple[str, ...]:
    names = ", ".join(dict.fromkeys(source.name.partition(",")[0] for source in pipeline.sources))
    split, lines = profile.split, [f"Sources: {names}."]
    if profile.has("high effort", "order") and not profile.has("jax"):
        lines.append('sasrec was left out. To add it, install "recblend[neural]" and train again.')
    rival = "trending items" if split == "future" else "the most popular items"
    lines.append(_verdict(qualities.get("returning"), rival))
    if qualities:
        lines.append(f"NDCG@10 (0 to 1, higher is better) on {HELD_OUT[split]}, which the ranker had not seen:")
    for name, title in TITLES.items():
        if (found := qualities.get(name)) is not None:
            against = f"against {found.baseline:.3f} for {RIVALS.get(name, rival)}"
            lines.append(f"  {title}: {found.ranker:.3f} {against} ({found.lists:,} lists)")
    return tuple(lines)


def _verdict(quality: Quality | None, rival: str) -> str:
    if quality is None:
        return "Too few users have enough events to say how good the model is. Their lists use a fixed blend."
    lead, users = quality.ranker - quality.baseline, f"{quality.lists:,} held-out users"
    if abs(lead) <= CLEAR_LEAD * quality.error:
        return f"For {users}, the model's lists were not clearly better or worse than a list of {rival}."
    if lead < 0:
        return f"For {users}, the model's lists were worse than a list of {rival}. Check how the data was read."
    by = f"{quality.ranker / quality.baseline:.1f} times as good as" if quality.baseline else "better than"
    return f"The model is clearly useful: for {users}, its lists were {by} a list of {rival}."
