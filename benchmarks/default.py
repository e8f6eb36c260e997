"""What the default model costs: `python -m benchmarks.default INTERACTIONS [ITEMS]...`.

It uses only the public interface, so another release can run it for comparison.
"""

import argparse
import resource
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import recblend as rb

USERS_ASKED_ALONE, MOST_USERS = 300, 20_000


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.default", description=__doc__)
    parser.add_argument("interactions")
    parser.add_argument("items", nargs="*")
    parser.add_argument("--effort")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    data = rb.load(arguments.interactions, arguments.items or None)
    start = time.perf_counter()
    rec = rb.train(data, rb.Auto(effort=arguments.effort) if arguments.effort else "auto")
    training, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    with tempfile.TemporaryDirectory() as folder:
        rec.save(path := Path(folder, "model"))
        size, rec = path.stat().st_size / 1e6, rb.Recommender.load(path)
        users = data.users.values.sample(min(MOST_USERS, data.n_users), shuffle=True, seed=0).to_list()
        rec.recommend(users[:200])
        one = statistics.median(seconds(lambda user=user: rec.recommend([user])) for user in users[:USERS_ASKED_ALONE])
        every = min(seconds(lambda: rec.recommend(users)) for _ in range(2))
    print("| training | peak memory | file | one list | a list among many |\n|" + " --- |" * 5)
    print(
        f"| {training:.1f} s | {peak:.0f} MB | {size:.1f} MB | {1e3 * one:.2f} ms | {1e3 * every / len(users):.3f} ms |"
    )


if __name__ == "__main__":
    main()
