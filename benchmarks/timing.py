import time
from collections.abc import Callable
from statistics import median


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turns(contenders: dict[str, Callable[[], object]], rounds: int) -> list[float]:
    """Each one's median. Taking turns spreads the machine's moods over all of them."""
    times = [[seconds(work) for work in contenders.values()] for _ in range(rounds)]
    medians = [median(column) for column in zip(*times, strict=True)]
    for name, taken in zip(contenders, medians, strict=True):
        print(f"{name}: {taken:.2f} s", flush=True)
    return medians
