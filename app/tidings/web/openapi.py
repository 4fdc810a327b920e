"""/openapi.json, and Swagger UI at /docs with locally served assets."""

from importlib.metadata import version
from importlib.resources import files
from typing import Any, override

import apispec
import flask
import flask_smorest

from tidings.web.converters import IdConverter, KindConverter
from tidings.web.responses import ErrorSchema
from tidings.web.schemas import KIND_SCHEMA, STRING_ID_SCHEMA, ValidatedField

RECIPIENT_TOKEN = "recipientToken"
API_KEY = "apiKey"
ASSETS_PATH = "/docs/assets"


class Api(flask_smorest.Api):  # type: ignore[misc]
    ERROR_SCHEMA = ErrorSchema


class _SecurityPlugin(apispec.BasePlugin):
    """Adds a Blueprint's `security` and `query_parameters` to each operation, whose tag is the blueprint's name."""

    def __init__(self, app: flask.Flask) -> None:
        self._blueprints = app.blueprints

    @override
    def operation_helper(self, path: str | None = None, operations: Any = None, **_: Any) -> None:
        for operation in operations.values():
            blueprint = self._blueprints.get(operation["tags"][0])
            if scheme := getattr(blueprint, "security", None):
                operation["security"] = [{scheme: []}]
            if parameters := getattr(blueprint, "query_parameters", None):
                operation["parameters"] = [*operation.get("parameters", ()), *map(dict, parameters)]


def describe_tenant_parameter(detail: str) -> dict[str, Any]:
    description = f"Restricts the request to this tenant and the notifications without one. {detail}"
    return {"name": "tenant", "in": "query", "schema": STRING_ID_SCHEMA, "description": description}


def create_api(app: flask.Flask) -> Api:
    app.config.update(
        API_TITLE="Tidings",
        API_VERSION=version("tidings"),
        OPENAPI_VERSION="3.1.0",
        OPENAPI_URL_PREFIX="/",
        OPENAPI_SWAGGER_UI_PATH="/docs",
        OPENAPI_SWAGGER_UI_URL=ASSETS_PATH.removeprefix("/") + "/",
        OPENAPI_SWAGGER_UI_CONFIG={"validatorUrl": None, "deepLinking": True},
    )
    assets_directory = str(files("flask_swagger_ui") / "dist")
    app.register_blueprint(flask.Blueprint("docs-assets", __name__, assets_directory, ASSETS_PATH))
    api = Api(app, spec_kwargs={"extra_plugins": [_SecurityPlugin(app)]})
    api.ma_plugin.converter.add_attribute_function(_describe_field)
    api.register_converter(IdConverter, lambda _: dict(STRING_ID_SCHEMA))
    api.register_converter(KindConverter, lambda _: dict(KIND_SCHEMA))
    bearer = {"type": "http", "scheme": "bearer"}
    api.spec.components.security_scheme(RECIPIENT_TOKEN, bearer | {"bearerFormat": "JWT"})
    api.spec.components.security_scheme(API_KEY, bearer | {"description": "TIDINGS_API_KEY"})
    return api


def _describe_field(_converter: object, field: object, **_: Any) -> dict[str, Any]:
    if not isinstance(field, ValidatedField):
        return {}
    return {"anyOf": [field.json_schema, {"type": "null"}]} if field.allow_none else field.json_schema
