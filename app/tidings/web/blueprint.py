"""A flask-smorest blueprint with this API's rules for request parsing."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn, override

import flask
import flask_smorest
from flask import Request
from marshmallow import Schema, ValidationError, missing
from webargs.flaskparser import FlaskParser
from werkzeug.exceptions import RequestEntityTooLarge

from tidings.errors import InvalidError, Problem
from tidings.events.json_codec import decode_json

MAX_ENTRIES = 10_000
MAX_PROBLEMS = 100

View = Callable[..., flask.Response]
Decorator = Callable[[View], View]


def read_json_body(request: Request) -> object:
    """Decode the body as JSON under any Content-Type (`curl -d` declares a form). Return None if empty."""
    data = request.get_data(cache=False)
    # Without a Content-Length, Werkzeug silently truncates the body at the limit.
    if len(data) == request.max_content_length and request.input_stream.read(1):
        raise RequestEntityTooLarge
    return decode_json(data, "body") if data and not data.isspace() else None


class Parser(FlaskParser):
    def __init__(self) -> None:
        super().__init__()
        self._defaults: dict[Schema, Any] = {}

    @override
    def parse(self, argmap: Any, req: Any = None, *, location: Any = None, **options: Any) -> Any:
        """Cache the result for an empty query string, which is the most frequent input."""
        if location != "query" or flask.request.environ.get("QUERY_STRING"):
            return super().parse(argmap, req, location=location, **options)
        if argmap not in self._defaults:
            self._defaults[argmap] = frozendict(argmap.load({}))
        return self._defaults[argmap]

    def load_json(self, req: Request, schema: Any) -> Any:
        body = read_json_body(req)
        if isinstance(body, list) and len(body) > MAX_ENTRIES:
            raise InvalidError.from_field("body", f"has more than {MAX_ENTRIES:,} entries")
        return missing if body is None else body

    def load_querystring(self, req: Request, schema: Any) -> Any:
        """Treat an empty value as absent."""
        return {name: value for name, value in req.args.items() if value}

    def handle_error(self, error: ValidationError, *args: Any, **kwargs: Any) -> NoReturn:
        [messages] = error.messages_dict.values()  # keyed by location
        raise InvalidError(list(_iter_problems(messages, ""))[:MAX_PROBLEMS])


def _iter_problems(messages: Any, path: str) -> Iterator[Problem]:
    if not isinstance(messages, dict):
        yield from (Problem(path or "body", message) for message in messages)
        return
    for key, nested in messages.items():
        segment = f"[{key}]" if isinstance(key, int) else "" if key == "_schema" else f".{key[:64]}"
        yield from _iter_problems(nested, (path + segment).removeprefix("."))


class Blueprint(flask_smorest.Blueprint):  # type: ignore[misc]
    """`security` names the OpenAPI security scheme. It is documentation only: a request hook enforces it."""

    ARGUMENTS_PARSER = Parser()

    # flask-smorest has no type annotations.
    route: Callable[..., Decorator]
    doc: Callable[..., Decorator]
    response: Callable[..., Decorator]
    alt_response: Callable[..., Decorator]

    def __init__(self, name: str, description: str, prefix: str | None = None, security: str = "") -> None:
        super().__init__(name, __name__, url_prefix=prefix, description=description)
        self.security = security
        # The OpenAPI objects of the parameters that a request hook reads for every route.
        self.query_parameters: list[dict[str, Any]] = []

    @override
    def arguments(self, schema: Any, **options: Any) -> Decorator:
        """Instantiate `schema` once, because webargs instantiates a class on every request."""
        instance = schema() if isinstance(schema, type) else schema
        add_parser = super().arguments(instance, **options)

        def decorate_view(view: View) -> Any:
            wrapper = add_parser(view)
            if options.get("location") == "query":
                wrapper.query_parameters = {field.data_key or name for name, field in instance.fields.items()}
            else:
                wrapper.accepts_body = True
            return wrapper

        return decorate_view

    def declare_body(self, description: dict[str, Any]) -> Decorator:
        """Declare a body that the view parses itself. `description` is its OpenAPI `requestBody`."""

        def decorate_view(view: Any) -> View:
            view.accepts_body = True
            return self.doc(requestBody=description)(view)

        return decorate_view


def reject_undeclared_input(request: Request) -> None:
    """Raise InvalidError for a query parameter or a body that the request's view would ignore.

    A view declares its input with `Blueprint.arguments` or `Blueprint.declare_body`.
    """
    view = flask.current_app.view_functions[request.endpoint or ""]
    shared = getattr(flask.current_app.blueprints[request.blueprint or ""], "query_parameters", ())
    declared = {*getattr(view, "query_parameters", ()), *(parameter["name"] for parameter in shared)}
    problems = [
        Problem(name[:64] or "query", "is not a query parameter of this route")
        if name not in declared
        else Problem(name, "must not be repeated")
        for name, values in request.args.lists()
        if name not in declared or len(values) > 1
    ]
    if not getattr(view, "accepts_body", False) and _has_body(request):
        problems.append(Problem("body", "must be empty for this route"))
    if problems:
        raise InvalidError(problems[:MAX_PROBLEMS])


def _has_body(request: Request) -> bool:
    """Some HTTP clients send `{}`, `[]` or `null` when their caller passes no data."""
    try:
        return read_json_body(request) not in (None, {}, [])
    except InvalidError:
        return True
