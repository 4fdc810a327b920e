"""The marshmallow fields that both APIs share. They reject implicit conversions and unstorable text."""

from collections.abc import Callable
from functools import partial
from typing import Any, override

from marshmallow import Schema, ValidationError, fields

from tidings.domain import KINDS, MAX_ID_LENGTH
from tidings.validation import validate_boolean, validate_id, validate_text, validate_timestamp

# The options of a response field that is always present and may be null.
NULLABLE: dict[str, Any] = {"required": True, "allow_none": True}
_TEXT_SCHEMA = {"type": "string", "maxLength": MAX_ID_LENGTH}
STRING_ID_SCHEMA = _TEXT_SCHEMA | {"minLength": 1}
ID_SCHEMA = {"anyOf": [STRING_ID_SCHEMA, {"type": "integer"}]}
KIND_SCHEMA = {"type": "string", "enum": list(KINDS)}
TIMESTAMP_SCHEMA = {
    "anyOf": [
        {"type": "string", "format": "date-time"},
        {
            "type": "string",
            "description": "Any other unambiguous timestamp with an offset or time zone, such as "
            "`2030-01-31 09:00:00+07`, `2030-01-31 09:00 Asia/Tokyo` or `Thu, 31 Jan 2030 09:00:00 GMT`.",
        },
        {
            "type": "object",
            "description": "A PHP `DateTime`, as `json_encode` writes it.",
            "required": ["date", "timezone"],
            "properties": {"date": {"type": "string"}, "timezone": {"type": "string"}},
        },
    ],
}


class ValidatedField[T](fields.Field[T]):
    """`validator` loads the value or raises ValueError. `schema` is its JSON Schema, for OpenAPI."""

    def __init__(self, validator: Callable[[Any], T], schema: dict[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self.validator = validator
        self.json_schema = schema

    @override
    def _deserialize(self, value: Any, attr: str | None, data: Any, **kwargs: Any) -> T:
        try:
            return self.validator(value)
        except ValueError as error:
            raise ValidationError(str(error)) from None


def _parse_boolean(text: str) -> bool:
    return validate_boolean({"true": True, "1": True, "false": False, "0": False}.get(text.lower()))


Id = partial(ValidatedField, validate_id, ID_SCHEMA)
Text = partial(ValidatedField, partial(validate_text, max_length=MAX_ID_LENGTH), _TEXT_SCHEMA)
Timestamp = partial(ValidatedField, validate_timestamp, TIMESTAMP_SCHEMA)
Boolean = partial(ValidatedField, validate_boolean, {"type": "boolean"})
QueryBoolean = partial(ValidatedField, _parse_boolean, {"type": "boolean"})


def make_integer_field(description: str) -> fields.Integer:
    return fields.Integer(required=True, metadata={"description": description})


class UpdatedSchema(Schema):
    updated = fields.Integer(required=True)
