"""The JSON Schemas that editors use."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from skipctl.database.models import Config, IssueModel, Model

_MODELS: dict[str, type[Model]] = {"issue": IssueModel, "config": Config}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        # Most defaults stand for "absent", and would be errors if an editor filled them in.
        return self.generate_inner(schema["schema"])


def json_schema(kind: str) -> dict[str, Any]:
    schema = _MODELS[kind].model_json_schema(schema_generator=_Generator)
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema}
