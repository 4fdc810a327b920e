"""`python -m bench`: run one suite, print its tables and save them."""

import argparse
import asyncio
import dataclasses
import gc
import resource
import signal
import sys
import time

from bench.checks import BenchError
from bench.config import FULL, QUICK, Options
from bench.environment import BENCH_DIRECTORY, Environment
from bench.report import describe_machine, save_results
from bench.suites import channels, compare, footprint, growth, outboxes, steady, wide, worst
from tidings.errors import TidingsError

SUITES = {
    "compare": compare.run_suite,
    "growth": growth.run_suite,
    "wide": wide.run_suite,
    "worst": worst.run_suite,
    "channels": channels.run_suite,
    "outboxes": outboxes.run_suite,
    "steady": steady.run_suite,
    "footprint": footprint.run_suite,
}


def parse_names(text: str) -> tuple[str, ...]:
    return tuple(name.strip().lower() for name in text.split(",") if name.strip())


def parse_positive_int(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description="Measure Tidings: see bench/README.md.")
    add_argument = parser.add_argument
    add_argument("suite", nargs="?", choices=SUITES, default="compare")
    add_argument("--rows", type=parse_names, default=(), help="the rows to run, comma-separated")
    add_argument(
        "--systems", type=parse_names, default=(), help="compare: any of tidings, django, ntfy, plain"
    )
    add_argument("--repeats", type=parse_positive_int, help="samples per metric (3; 1 with --quick)")
    add_argument("--quick", action="store_true", help="small sizes, to test the benchmark itself")
    add_argument("--scale", type=float, default=1, help="multiplies the large inputs, as by 10 or 0.1")
    add_argument("--stored", type=parse_positive_int, help="growth: the larger table size (10000000)")
    add_argument("--minutes", type=float, help="steady: duration (30; 0.2 with --quick)")
    add_argument("--rate", type=parse_positive_int, default=100, help="steady: events per second (100)")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    sizes = (QUICK if arguments.quick else FULL).scale_inputs(arguments.scale)
    options = Options(
        dataclasses.replace(sizes, stored_count=arguments.stored or sizes.stored_count),
        arguments.rows,
        arguments.systems,
        arguments.repeats or (1 if arguments.quick else 3),
        arguments.minutes or (0.2 if arguments.quick else 30),
        arguments.rate,
    )
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinds the stack to stop the servers
    gc.disable()  # GC pauses would count as server latency; the suites collect between samples
    started = time.monotonic()
    try:
        with Environment.create_temporary() as environment:
            tables = asyncio.run(SUITES[arguments.suite](environment, options))
    except (BenchError, TidingsError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    results = {"machine": describe_machine(), "options": options, "tables": tables}
    results_path = save_results(BENCH_DIRECTORY / "results", arguments.suite, results)
    print(*(table.to_markdown() for table in tables), sep="\n\n")
    print(f"\nMedians, ± half the range of their samples. {describe_machine()}.")
    if arguments.quick:
        print("These are --quick sizes: they test the benchmark, and the results are not representative.")
    print(f"Took {time.monotonic() - started:.0f} s. Saved as {results_path}.")
    print(f"Server logs are in {environment.log_directory}.")
    return int(any(table.failures for table in tables))


if __name__ == "__main__":
    sys.exit(main())
