"""How fast the rules read a log, and how much they keep.

    python -m benchmarks.scan

Times are of the processor, on one core. docs/measurements.md gives the figures.
"""

import argparse
import json
import time
import tracemalloc
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from benchmarks.scan_study.logs import STYLES, events, odd_lines
from benchmarks.tables import table
from pipelines import rules
from pipelines.rules.evaluation.evaluator import Evaluator
from pipelines.rules.settings import Settings

MB = 1_000_000
HOSTS = 16
_EVENTS_IN_A_PAGE = 10_000
DEFAULT_RULES = rules.default_rules(Settings({}))
EVERY_RULE = [
    *DEFAULT_RULES,
    rules.VanishingGradient(),
    rules.Overfit(),
    rules.Stalled(),
    rules.DiskFull(),
    rules.LowGpuUtilization(),
    rules.Threshold("accuracy", above=2),
    rules.LogPattern("NCCL error"),
]


def seconds_to_read(log: Sequence[str], watched: Sequence[rules.Rule]) -> float:
    """The least of three tries, each with a new reader, as a check has."""
    times = []
    for _ in range(3):
        watch, start = Evaluator(watched), time.process_time()
        for first in range(0, len(log), _EVENTS_IN_A_PAGE):
            list(watch.findings("algo-1", log[first : first + _EVENTS_IN_A_PAGE]))
        times.append(time.process_time() - start)
    return min(times)


def peak_bytes(log: Iterable[str]) -> int:
    tracemalloc.start()
    list(Evaluator(DEFAULT_RULES).findings("algo-1", log))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def state_bytes(style: str, checks: int = 10) -> int:
    """The largest state that every rule leaves between checks, with 16 hosts."""
    logs = [events(STYLES[style], 100 * MB, seed=host) for host in range(HOSTS)]
    state: dict[str, Any] = {}
    largest = 0
    for _ in range(checks):
        watch = Evaluator(EVERY_RULE, state)
        for host, log in enumerate(logs, 1):
            page = [*islice(log, 50), "torch.OutOfMemoryError: CUDA out of memory. " * 9]
            list(watch.findings(f"job/algo-{host}-1700000000", page))
        text = json.dumps(watch.state, allow_nan=False)
        state, largest = json.loads(text), max(largest, len(text))
    return largest


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the scanning of logs.")
    parser.add_argument("--megabytes", type=float, default=10, help="the size of each log")
    size = int(parser.parse_args().megabytes * MB)

    rows = []
    for name, style in STYLES.items():
        log = list(events(style, size))
        speeds = [f"{size / MB / seconds_to_read(log, some):.0f}" for some in (DEFAULT_RULES, EVERY_RULE)]
        peaks = [f"{peak_bytes(events(style, part)) / MB:.1f}" for part in (size // 5, size * 2)]
        rows.append((name, *speeds, *peaks, f"{state_bytes(name) / 1000:.1f}"))
    memory = [f"Peak MB, {part / MB:g} MB log" for part in (size // 5, size * 2)]
    print(table(("Log", "MB/s, default rules", "MB/s, every rule", *memory, "State KB, 16 hosts"), rows))

    rows = []
    for length in (100, 1000, 16_000, MB):
        # Lines of a kind differ in length, so that none is answered from the memory of another.
        sizes = range(length, length - min(50, MB // length), -1)
        logs = [odd_lines(size) for size in sizes]
        costs = {
            name: seconds_to_read([lines[name] for lines in logs], EVERY_RULE) / len(logs) for name in logs[0]
        }
        worst = max(costs, key=costs.__getitem__)
        rows.append((f"{length:,}", worst, f"{costs[worst] * 1000:.2f}"))
    print(
        "\n" + table(("Characters in an odd event", f"Slowest of {len(costs)} kinds", "Milliseconds"), rows)
    )


if __name__ == "__main__":
    main()
