"""The audit log."""

from flask import render_template

from tidings.ops.audit import list_audit_records
from tidings.ops.event_lists import MAX_ID
from tidings.web.ops.parameters import PAGE_SIZE, parse_integer
from tidings.web.runtime import get_runtime


def show_audit_log() -> str:
    with get_runtime().db.connect() as conn:
        entries = list_audit_records(conn, parse_integer("before", MAX_ID), PAGE_SIZE + 1)
    return render_template("ops/audit.html", entries=entries)
