"""Both clients have every route and field of /api/v1 in the OpenAPI document."""

import dataclasses
import inspect
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.installing import run_program
from tests.support.node import run_tsc
from tidings.settings import Settings
from tidings.web.app import create_app
from tidings_client import (
    ChannelOutcome,
    Client,
    Event,
    Group,
    Recipient,
    RefusedError,
    Resource,
    responses,
    user,
)

# The clients use the bulk form of these routes.
SINGLE_ENTRY_ROUTE = re.compile(r"(PUT|DELETE) /(recipients|groups|resources)/\{\w+\}/\{id\}")
PYTHON_ARGUMENTS = {
    "publish": [Event("T", to=user(1))],
    "publish_many": [[Event("T", to=user(1))]],
    "put_recipients": [Recipient("user", 1)],
    "put_groups": [Group("shop", 1)],
    "put_resources": [Resource("refund", 1)],
    "delete_notification": [user(1), 1],
    **{name: [1] for name in ("trace", "cancel", "replay", "delete_tenant")},
}
NODE_SCRIPT = """
import { Client } from "tidings-client";

const [key, ref] = [{ kind: "user", id: 1 }, { type: "refund", id: 1 }];
const event = { type: "T", to: key };
const argumentsByName = {
  publish: [event], publishMany: [[event]], getTrace: [1], cancel: [1], replay: [1], deleteTenant: [1],
  withdraw: [ref], markRead: [ref], putResources: [[ref]], deleteResources: [[ref]], deleteNotification: [key, 1],
  putRecipients: [[key]], putGroups: [[key]], deleteRecipients: [[key]], deleteGroups: [[key]],
  getUnreadCounts: [[key]],
  changeMembers: [key, { add: [key] }], updatePreferences: [key, { muted_categories: [], muted_types: [] }],
};
const client = new Client({ url: process.argv[1], apiKey: "key" });
for (const name of Object.getOwnPropertyNames(Client.prototype).filter((name) => name !== "constructor")) {
  await client[name](...(argumentsByName[name] ?? [key])).catch((error) => {
    if (error.name !== "RefusedError") throw error;
  });
}
"""


class RecordingHandler(BaseHTTPRequestHandler):
    def reject_request(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path.partition('?')[0].removeprefix('/api/v1')}")
        self.send_error(400)

    do_GET = do_POST = do_PUT = do_DELETE = reject_request

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def document():
    app = create_app(Settings(database_url="postgresql:///unused", api_key="k", jwt_secret="s" * 32))
    return app.test_client().get("/openapi.json").json


def call_python_methods(url, _project):
    client = Client(url, "key")
    keywords = {
        "change_members": {"add": [user(1)]},
        "update_preferences": {"muted_categories": [], "muted_types": []},
    }
    for name, method in inspect.getmembers(client, inspect.ismethod):
        if not name.startswith("_"):
            with suppress(RefusedError):
                method(*PYTHON_ARGUMENTS.get(name, [user(1)]), **keywords.get(name, {}))


def call_node_methods(url, project):
    run_program("node", "--input-type=module", "--eval", NODE_SCRIPT, url, cwd=project)


@pytest.mark.parametrize("call_methods", [call_python_methods, call_node_methods])
def test_client_requests_equal_the_documented_routes(document, node_project, call_methods):
    with ThreadingHTTPServer(("127.0.0.1", 0), RecordingHandler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        call_methods(f"http://127.0.0.1:{server.server_port}", node_project)
        server.shutdown()
    routes = {
        f"{method.upper()} {path.removeprefix('/api/v1')}"
        for path, operations in document["paths"].items()
        for method in operations.keys() - {"parameters"}
        if path.startswith("/api/v1/")
    }

    def find_route(request):
        return next(
            (route for route in routes if re.fullmatch(re.sub(r"{\w+}", "[^/]+", route), request)), request
        )

    assert set(map(find_route, server.requests)) == {
        route for route in routes if not SINGLE_ENTRY_ROUTE.fullmatch(route)
    }


@pytest.fixture(scope="module")
def documented_fields(document):
    """Field names by the name of the Node.js client's type."""
    paths, schemas = document["paths"], document["components"]["schemas"]
    event = paths["/api/v1/events"]["post"]["requestBody"]["content"]["application/json"]["schema"]["anyOf"][
        0
    ]
    parameters = {
        each["name"]
        for each in paths["/api/v1/recipients/{kind}/{id}/notifications"]["get"]["parameters"]
        if each["in"] == "query"
    }
    schema_names = {
        "Notification": "ServerItem",
        "NotificationPage": "ServerPage",
        "Preferences": "ServerPreferences",
        "PreferenceChanges": "ServerMutes",
        **{name: name for name in ("StoredRecipient", "RecipientEntry", "GroupEntry", "ResourceEntry")},
        **{name: name for name in ("ReferenceFilter", "Outcome")},
    }
    return {name: set(schemas[schema_name]["properties"]) for name, schema_name in schema_names.items()} | {
        "TidingsEvent": set(event["properties"]) - {"version", "event_type"},  # the server derives these two
        "NotificationFilters": parameters - {"ref_type", "ref_id"} | {"ref", "locale"},
        "Trace": set(schemas["Trace"]["properties"]) - {"next_cursor"},
    }


def test_python_types_have_the_documented_fields(document, documented_fields):
    classes = {
        "TidingsEvent": Event,
        "RecipientEntry": Recipient,
        "GroupEntry": Group,
        "ResourceEntry": Resource,
    }
    fields = {name: {field.name for field in dataclasses.fields(cls)} for name, cls in classes.items()}
    fields |= {
        name: set(vars(responses)[name].__annotations__)
        for name in documented_fields.keys() & vars(responses).keys()
    }
    fields["ReferenceFilter"] = set(Client.withdraw.__kwdefaults__)
    assert fields == {
        name: names for name, names in documented_fields.items() if name not in ("Trace", "Outcome")
    }
    assert set(ChannelOutcome._fields) == set(
        document["components"]["schemas"]["ChannelOutcome"]["properties"]
    )


def test_node_types_have_the_documented_fields(documented_fields, node_project):
    checks = [
        f"({json.dumps(dict.fromkeys(names, 0))}) satisfies Record<keyof tidings.{name}, 0>;"
        for name, names in documented_fields.items()
    ]
    (node_project / "fields.ts").write_text(
        "\n".join(['import type * as tidings from "tidings-client";', *checks])
    )
    assert run_tsc(node_project, "fields.ts") == ""
