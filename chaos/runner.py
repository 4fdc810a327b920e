"""Executes one run and prints its report."""

import time
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path

from chaos.checks import Checks
from chaos.cluster import Cluster, run_cluster
from chaos.config import Config
from chaos.faults import build_schedule
from chaos.history import History
from chaos.providers import Providers
from chaos.traffic import Traffic

# Lets a respawned process start working, so that the next fault interrupts it.
SECONDS_BETWEEN_FAULTS = 0.5
MAX_PRINTED_VIOLATIONS = 3


def run_chaos(config: Config, directory: Path) -> bool:
    """Return whether every check passed."""
    history, started = History(), time.monotonic()
    with (
        ExitStack() as stack,
        run_cluster(config, directory, history, providers := Providers(stack, directory)) as cluster,
        closing(Traffic(config, cluster, history, providers)) as traffic,
    ):
        print(
            f"Seed {config.seed}: {len(cluster.service.processes)} processes, {config.socket_count} sockets"
        )
        traffic.start()
        late_recoveries = _inject_faults(config, cluster, traffic)
        traffic.wait_for_quiescence()
        checks = Checks(cluster.service, history, traffic.tabs)
        results = checks.find_violations() | traffic.channels.find_violations()
        exited = [
            f"{name} exited unexpectedly"
            for name, process in cluster.service.processes.items()
            if not process.is_running()
        ]
    results[f"delivery recovers within {config.recovery_seconds:g} s"] = late_recoveries
    results["no 500, unexpected rejection or process exit"] = history.unexpected_errors + exited

    counters = {
        "events": len(history.committed),
        "deliveries": checks.stored.total(),
        **dict(sorted(history.counters.items())),
    }
    print("\n" + ", ".join(f"{count:,} {name}" for name, count in counters.items()))
    print(f"{config.fault_count} faults in {time.monotonic() - started:.0f} s\n")
    for name, violations in results.items():
        print(f"FAILED  {name}: {len(violations):,}" if violations else f"ok      {name}")
        for violation in violations[:MAX_PRINTED_VIOLATIONS]:
            print(f"          {violation}")
    return not any(results.values())


def _inject_faults(config: Config, cluster: Cluster, traffic: Traffic) -> list[str]:
    """Return the report lines of the faults whose recovery exceeded `recovery_seconds`."""
    late_recoveries, max_recovery_seconds = [], defaultdict(float)
    for number, fault in enumerate(build_schedule(config), 1):
        time.sleep(SECONDS_BETWEEN_FAULTS)
        started = time.monotonic()
        fault.inject_into(cluster)
        traffic.channels.record_fault(fault.name, started)
        seconds = traffic.measure_recovery(str(number), timeout=2 * config.recovery_seconds)
        line = f"{number:3} {fault.name:24} " + (
            "not recovered" if seconds is None else f"recovered in {seconds:.1f} s"
        )
        print(line, flush=True)
        if seconds is None or seconds > config.recovery_seconds:
            late_recoveries.append(line)
        max_recovery_seconds[fault.name] = max(
            max_recovery_seconds[fault.name], float("inf") if seconds is None else seconds
        )
    if max_recovery_seconds:
        print(
            "\nSlowest: "
            + ", ".join(f"{name} {seconds:.1f} s" for name, seconds in sorted(max_recovery_seconds.items()))
        )
    return late_recoveries
