"""The short form of `make chaos`, and proof that each check can fail."""

import re
import subprocess
import sys
from dataclasses import replace
from itertools import product

import pytest

from chaos.config import FULL
from chaos.faults import FAULTS, build_schedule
from chaos.sabotage import SABOTAGE
from tests.support.commands import ROOT, build_environment

# Runs the command with changes to Config fields that have no option.
LAUNCHER = "import copy, chaos.__main__ as cli; cli.SHORT = copy.replace(cli.SHORT, **{!r}); cli.main()"


@pytest.fixture
def run_chaos(tmp_path):
    def run_chaos(*args, **config_overrides):
        launcher = ["-c", LAUNCHER.format(config_overrides)] if config_overrides else ["-m", "chaos"]
        argv = [sys.executable, *launcher, "--short", *args]
        env = build_environment({"TMPDIR": tmp_path})
        return subprocess.run(argv, cwd=ROOT, env=env, capture_output=True, text=True, timeout=400)

    return run_chaos


def get_failed_checks(result):
    assert result.returncode == 1, result.stdout + result.stderr
    return set(re.findall(r"^FAILED +(.+):", result.stdout, re.MULTILINE))


@pytest.mark.timeout(420)
def test_every_check_passes_under_every_fault(run_chaos):
    # `make chaos` enforces the 10 s limit. A loaded machine must not fail this test.
    result = run_chaos("--recovery-seconds", "60")
    assert result.returncode == 0, result.stdout + result.stderr
    assert set(re.findall(r"^ +\d+ (.+?) +recovered in", result.stdout, re.MULTILINE)) == set(FAULTS)
    for counter_name in (
        "events",
        "duplicates",
        "rolled back",
        "likes",
        "actions",
        "frames",
        "webhook calls",
        "sent by email",
        "sent by chat",
        "sent by web_push",
        "reads before e-mail",
        "retried requests",
    ):
        assert re.search(rf"[1-9][\d,]* {counter_name}", result.stdout), counter_name


def test_every_data_check_detects_its_sabotage(run_chaos):
    sabotage = [f"--sabotage={name}" for name in SABOTAGE if name != "mute-pushes"]
    result = run_chaos("--faults=0", "--events=1000", *sabotage, replicated_processes=())
    assert get_failed_checks(result) == {
        "no lost events",
        "no duplicates",
        "no rolled-back events",
        "no wrong recipient",
        "no row outside the tenant scope",
        "no count outside the tenant scope",
        "no frame outside the tenant scope",
        "every webhook called",
        "no lost messages",
        "no message after a read, or to another recipient",
        "messages repeat only after a crash",
        "every acknowledged read stored",
        "every counter equals a recount",
        "every client equals REST",
    }


def test_the_recovery_check_fails_if_pushes_never_resume(run_chaos):
    options = ("--faults=1", "--events=1", "--recovery-seconds=0.5", "--sabotage=mute-pushes")
    result = run_chaos(*options, replicated_processes=(), socket_count=2, events_per_second=10)
    assert "delivery recovers within 0.5 s" in get_failed_checks(result)


def test_the_seed_determines_the_schedule_and_the_full_schedule_repeats_every_fault():
    faults = build_schedule(FULL)
    assert faults == build_schedule(FULL) != build_schedule(replace(FULL, seed=2))
    assert len(faults) >= 50
    assert {(fault.name, fault.targets_all) for fault in faults} == set(product(FAULTS, (True, False)))
