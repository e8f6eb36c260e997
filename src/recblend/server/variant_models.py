"""The model files that experiments name. Each follows the store as the server's own model does."""

from pathlib import Path

from recblend.data.dataset import Dataset
from recblend.errors import RecblendError, SettingError
from recblend.rules import Config
from recblend.rules.eligibility import check_rules
from recblend.server.follower import Follower
from recblend.server.health import StoreHealth
from recblend.server.live import Live
from recblend.server.snapshots import read_model_file
from recblend.server.starting import caught_up
from recblend.server.store import Store

LEAST_SHARED_ITEMS = 0.5  # of the smaller catalogue


class VariantFollower(Follower):
    """Its file is the user's own, so each worker reads all of it into memory."""

    is_main = False

    def __init__(self, model: Path, store: Store, health: StoreHealth, main: Dataset) -> None:
        self._main_items = main.items
        super().__init__(model, store, None, health)

    def _start(self) -> Live:
        recommender = read_model_file(self._model)
        items = recommender.data.items
        shared = (self._main_items.find(items.values) >= 0).sum()
        if shared < LEAST_SHARED_ITEMS * min(len(items), len(self._main_items)):
            raise SettingError(f"The served model knows only {shared:,} of the {len(items):,} items of {self._model}.")
        return caught_up(recommender, self._store, updates_store=False)


class VariantModels:
    def __init__(self, store: Store, health: StoreHealth) -> None:
        self._store, self._health = store, health
        self.followers: dict[Path, Follower] = {}
        self._latest: tuple[Config, dict[Path, Follower]] | None = None

    def load(self, config: Config, main: Dataset) -> None:
        """Before a config is used. Raises if a model cannot be read, or does not suit its variant's rules."""
        needed: dict[Path, Follower] = {}
        for name, experiment in config.experiments.items():
            for variant, spec in zip(experiment.variants, config.variants[name], strict=True):
                if (file := variant.model_file) is None:
                    continue
                try:
                    loaded = needed.get(file) or self.followers.get(file)
                    needed[file] = loaded or VariantFollower(file, self._store, self._health, main)
                    check_rules(spec.rules, needed[file].live.data)
                except RecblendError as error:
                    raise SettingError(f"placement {name!r}: variant {variant.name!r}: {error}") from error
        self._latest = config, needed
        self.followers = self.followers | needed

    async def keep_up(self, current: Config) -> None:
        """Also lets go of the models that the config in use no longer names."""
        if self._latest is not None and self._latest[0] is current:
            self.followers = self._latest[1]
        for follower in list(self.followers.values()):
            for chore in follower.chores:
                await chore()
