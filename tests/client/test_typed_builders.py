"""`tidings catalog types`: the generated code is type-checked and run."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.catalogs import build_test_catalog
from tests.support.commands import ROOT, build_environment, invoke_tidings
from tests.support.installing import run_program
from tests.support.node import run_tsc
from tests.support.pages import Page, run_shell
from tidings.catalog.codegen import GENERATORS
from tidings.events.validation import validate_event

LABEL = '"""\\N */ @ts-ignore ${x} `\n\u2028\u202e 通知 \\"'
KEYWORDS = ("from", "class", "None", "to", "type", "constructor", "default", "datetime")
COLLIDING_NAMES = ("order.paid", "order-paid", "ORDER_PAID", "OrderPaid", "v1.2", "v12")
ODD_NAMES = (*COLLIDING_NAMES, "class", "import", "typing", "Event", "a.-_", "x.2fa")
CATALOG = f"""
[categories.work]
[types.review_requested]
category = "work"
label.en = {json.dumps(LABEL)}
title.en = "Review"
refs = ["issue"]
link = "/issues/{{id}}"
args.project = {{ type = "text" }}
args.number = {{ type = "integer" }}
args.amount = {{ type = "money", currency = "EUR", required = false }}
args.urgent = {{ type = "boolean", required = false }}
args.day = {{ type = "date", required = false }}
args.due = {{ type = "datetime", required = false }}
[types.liked]
category = "work"
title.en = "Liked"
refs = []
requires_actor = true
[types.scoped]
category = "work"
title.en = "Scoped"
link = "/{{tenant}}"
[types.old]
category = "work"
title.en = "Old"
retired = true
[types.keywords]
category = "work"
title.en = "Keywords"
{"\n".join(f'args.{name} = {{ type = "text" }}' for name in KEYWORDS)}
{"\n".join(f'[types."{name}"]\ncategory = "work"\ntitle.en = "Odd"' for name in ODD_NAMES)}
"""
KEYWORD_ARGS = dict.fromkeys(KEYWORDS, "x")

PYTHON_VALID = f"""
from datetime import UTC, date, datetime
from decimal import Decimal
import events
from tidings_client import Actor, user

for event in (
    events.build_review_requested(to=user(7), ref=("issue", 1), tenant="acme", args={{
        "project": "api", "number": 1, "amount": Decimal("9.50"), "urgent": None, "day": date(2040, 1, 31),
        "due": datetime(2040, 1, 31, tzinfo=UTC)}}),
    events.build_liked(to=[user(7)], actor=Actor(8)),
    events.build_keywords(to=user(7), args={KEYWORD_ARGS}),
    ODD_CALLS
):
    print(event.to_json())
"""
TYPESCRIPT_VALID = f"""
import {{ serializeEvent, user }} from "tidings-client";
import * as events from "./events.ts";

for (const event of [
  events.buildReviewRequested({{ to: user(7), ref: {{ type: "issue", id: 1 }}, tenant: "acme", args: {{
    project: "api", number: 1n, amount: "9.50", urgent: null, day: "2040-01-31", due: new Date(2e12) }} }}),
  events.buildLiked({{ to: [user(7)], actor: {{ id: 8 }} }}),
  events.buildKeywords({{ to: user(7), args: {KEYWORD_ARGS} }}),
  ODD_CALLS
]) console.log(serializeEvent(event));
"""
# Each call has one mistake, which the checker's message must name.
PYTHON_INVALID = {
    "build_reveiw_requested(to=to)": "build_reveiw_requested",
    "build_old(to=to)": "build_old",
    'build_review_requested(to=to, ref=("issue", 1))': '"args"',
    'build_review_requested(to=to, ref=("issue", 1), args={"project": "a"})': '"number"',
    'build_review_requested(to=to, ref=("issue", 1), args={"project": "a", "number": "1"})': '"number"',
    'build_review_requested(to=to, ref=("issue", 1), args={"project": "a", "number": 1, "x": 1})': '"x"',
    'build_review_requested(to=to, ref=("isue", 1), args={"project": "a", "number": 1})': '"ref"',
    'build_review_requested(to=to, args={"project": "a", "number": 1})': '"ref"',
    "build_scoped(to=to)": '"tenant"',
    "build_liked(to=to)": '"actor"',
    'build_class(to=to, tennant="acme")': '"tennant"',
}
TYPESCRIPT_INVALID = {
    "buildReveiwRequested({ to })": "buildReveiwRequested",
    "buildOld({ to })": "buildOld",
    "buildReviewRequested({ to, ref })": "'args'",
    'buildReviewRequested({ to, ref, args: { project: "a" } })': "'number'",
    'buildReviewRequested({ to, ref, args: { project: "a", number: "1" } })': "'string' is not assignable",
    'buildReviewRequested({ to, ref, args: { project: "a", number: 1, x: 1 } })': "'x'",
    'buildReviewRequested({ to, ref: { type: "isue", id: 1 }, args: { project: "a", number: 1 } })': "isue",
    'buildReviewRequested({ to, args: { project: "a", number: 1 } })': "'ref'",
    "buildScoped({ to })": "'tenant'",
    "buildLiked({ to })": "'actor'",
    'buildClass({ to, tennant: "acme" })': "'tennant'",
}


def generate_builders(directory, language, file_name):
    """Write the builders of CATALOG and both presets. Return the function names of ODD_NAMES."""
    (directory / "catalog.toml").write_text(CATALOG)
    arguments = ("marketplace,backoffice", "catalog.toml", "--language", language, "--output", file_name)
    result = invoke_tidings("catalog", "types", *arguments, cwd=directory)
    assert (result.returncode, result.stderr) == (0, "")
    return [find_function_name((directory / file_name).read_text(), name) for name in ODD_NAMES]


def find_function_name(source, type_name):
    return re.findall(r"(?:def|function) (build\w+)", source.partition(f'"{type_name}"')[0])[-1]


def assert_events_are_valid(output):
    catalog = build_test_catalog(CATALOG)
    events = [validate_event(json.loads(line), catalog) for line in output.splitlines()]
    assert [event.type.name for event in events] == ["review_requested", "liked", "keywords", *ODD_NAMES]
    assert (events[0].tenant, events[0].args["amount"], events[2].args) == ("acme", "9.50", KEYWORD_ARGS)


def assert_only_invalid_calls_fail(output, invalid_calls):
    """The calls start on line 4 of the file named `invalid`."""
    errors = re.findall(r"^(\w+)\.\w+[:(](\d+).*?: error(.*(?:\n .*)*)", output, re.MULTILINE)
    messages = {(file_name, int(line)): message for file_name, line, message in errors}
    expected = {("invalid", line): text for line, text in enumerate(invalid_calls.values(), 4)}
    assert messages.keys() == expected.keys(), output
    assert [message for key, message in messages.items() if expected[key] not in message] == []


def test_mypy_accepts_valid_calls_and_rejects_each_mistake(tmp_path):
    odd_calls = "".join(
        f"events.{name}(to=user(7))," for name in generate_builders(tmp_path, "python", "events.py")
    )
    (tmp_path / "valid.py").write_text(PYTHON_VALID.replace("ODD_CALLS", odd_calls))
    header = "import events\nfrom tidings_client import user\nto = user(7)\n"
    (tmp_path / "invalid.py").write_text(header + "".join(f"events.{call}\n" for call in PYTHON_INVALID))
    (tmp_path / "review.py").write_text(Page("typed-events.md").get_block("python", "review.py"))
    argv = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "--no-site-packages", "."]
    env = build_environment({"MYPYPATH": ROOT / "clients/python"})
    result = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert_only_invalid_calls_fail(result.stdout, PYTHON_INVALID)
    assert_events_are_valid(run_program(sys.executable, "-W", "error", "valid.py", cwd=tmp_path))


def test_tsc_accepts_valid_calls_and_rejects_each_mistake(node_project):
    (directory := node_project / "builders").mkdir()
    names = generate_builders(directory, "typescript", "events.ts")
    odd_calls = "".join(f"events.{name}({{ to: user(7) }})," for name in names)
    (directory / "valid.ts").write_text(TYPESCRIPT_VALID.replace("ODD_CALLS", odd_calls))
    header = (
        'import * as events from "./events.ts";\n'
        'const to = { kind: "user", id: 7 };\nconst ref = { type: "issue", id: 1 } as const;\n'
    )
    (directory / "invalid.ts").write_text(
        header + "".join(f"events.{call};\n" for call in TYPESCRIPT_INVALID)
    )
    (directory / "review.ts").write_text(Page("typed-events.md").get_block("ts", "review.ts"))
    output = run_tsc(directory, "--exactOptionalPropertyTypes", "valid.ts", "invalid.ts", "review.ts")
    assert_only_invalid_calls_fail(output, TYPESCRIPT_INVALID)
    assert_events_are_valid(run_program("node", "valid.ts", cwd=directory))


@pytest.mark.parametrize("language", GENERATORS)
def test_a_colliding_type_never_takes_over_a_function_name(language):
    def generate_source(*names):
        types = "".join(f'[types."{name}"]\ncategory = "c"\ntitle.en = "x"\n' for name in names)
        return GENERATORS[language](build_test_catalog(f"[categories.c]\n{types}"))

    original_name = find_function_name(generate_source("order.paid"), "order.paid")
    assert original_name in ("build_order_paid", "buildOrderPaid")
    assert f"{original_name}(" not in generate_source("order.paid", "ORDER_PAID")


def test_documented_commands_write_the_same_code_as_stdout(tmp_path):
    page = Page("typed-events.md")
    page.save_files(tmp_path)
    run_shell(page.get_block("sh", "catalog types"), tmp_path, build_environment())
    for language, file_name in (("python", "events.py"), ("typescript", "events.ts")):
        result = invoke_tidings("catalog", "types", "catalog.toml", "--language", language, cwd=tmp_path)
        assert result.stdout == (tmp_path / file_name).read_text()


def test_invalid_catalog_leaves_the_output_file_unchanged(tmp_path):
    (tmp_path / "events.py").write_text("previous")
    result = invoke_tidings(
        "catalog", "types", "missing.toml", "--language=python", "-o", "events.py", cwd=tmp_path
    )
    assert (result.returncode, (tmp_path / "events.py").read_text()) == (1, "previous")
    assert "missing.toml: is neither a file nor a preset" in result.stderr
