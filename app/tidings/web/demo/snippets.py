"""The code samples that the demo displays for an event."""

import json
import shlex

from tidings.web.demo.sample_data import Event


def build_snippets(event: Event, base_url: str) -> dict[str, str]:
    fields = ",\n".join(f"  {_format_json(name)}: {_format_json(value)}" for name, value in event.items())
    text = f"{{\n{fields}\n}}"
    quoted = text.replace("'", "''")
    return {
        "python": _build_python_snippet(event),
        "sql": f"-- In your own transaction, from any language.\nSELECT tidings.publish('{quoted}');",
        "curl": (
            f'curl {base_url}/api/v1/events -H "Authorization: Bearer $TIDINGS_API_KEY" \\\n'
            f'  -H "Content-Type: application/json" -d {shlex.quote(text)}'
        ),
        "html": (
            f'<script type="module" src="{base_url}/widget/tidings.js"></script>\n'
            '<tidings-inbox token-url="/your/token/route" toasts></tidings-inbox>\n'
            '<!-- After a sign-out or sign-in: document.querySelector("tidings-inbox").reset() -->'
        ),
    }


def _build_python_snippet(event: Event) -> str:
    kind = event["to"]["kind"]
    imports = sorted(["publish", kind, *(["Actor"] if "actor" in event else [])])
    pairs = ", ".join(
        f"{_format_json(name)}: {_format_literal(value)}" for name, value in event["args"].items()
    )
    lines = [
        f"conn, {_format_json(event['type'])}, to={kind}({_format_json(event['to']['id'])})",
        f"args={{{pairs}}}",
    ]
    if ref := event.get("ref"):
        lines[-1] += f", ref=({_format_json(ref['type'])}, {_format_json(ref['id'])})"
    if actor := event.get("actor"):
        lines.append(f"actor=Actor({_format_json(actor['id'])}, {_format_json(actor['name'])})")
    if tenant := event.get("tenant"):
        lines.append(f"tenant={_format_json(tenant)}")
    preamble = f"from tidings_client import {', '.join(imports)}\n"
    if "expires_at" in event:
        preamble = f"from datetime import UTC, datetime, timedelta\n{preamble}"
        lines.append("expires_at=datetime.now(UTC) + timedelta(minutes=1)")
    arguments = "".join(f"    {line},\n" for line in lines)
    return f"{preamble}\npublish(  # sent only if your transaction commits\n{arguments})"


def _format_literal(value: object) -> str:
    return _format_json(value) if isinstance(value, str) else repr(value)


def _format_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
