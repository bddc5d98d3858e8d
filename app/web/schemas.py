"""OpenAPI for msgspec types. FastAPI itself only describes pydantic's."""

from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.responses import Response

JSON = "application/json"
REFERENCE = "#/components/schemas/{name}"
# Stands for a type's schema until all are made at once, so that namesakes get different names.
PLACEHOLDER = "x-type-number"
_numbers: dict[Any, int] = {}


class Refusal(msgspec.Struct):
    """Why a request was not answered."""

    detail: str


def schema_of(kind: Any) -> dict[str, Any]:
    return {PLACEHOLDER: _numbers.setdefault(kind, len(_numbers))}


def answer(kind: Any, description: str) -> dict[str, Any]:
    return {"description": description, "content": {JSON: {"schema": schema_of(kind)}}}


def json_of(kind: Any, refusals: dict[int, str] | None = None) -> dict[str, Any]:
    """Keyword arguments for a route's decorator, which document `kind` as its response."""
    responses = {status: answer(Refusal, why) for status, why in (refusals or {}).items()}
    return {"response_model": None, "responses": {200: answer(kind, "OK"), **responses}}


def json_response(value: object, status: int = 200, **headers: str) -> Response:
    named = {name.replace("_", "-"): text for name, text in headers.items()}
    return Response(msgspec.json.encode(value), status, named, JSON)


def gather_schemas(app: FastAPI) -> dict[str, Any]:
    """The app's OpenAPI document, with each named type once among its components."""
    schemas, named = msgspec.json.schema_components(list(_numbers), ref_template=REFERENCE)

    def filled(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(filled, node))
        if not isinstance(node, dict):
            return node
        if PLACEHOLDER in node:
            return schemas[node[PLACEHOLDER]]
        return {key: filled(value) for key, value in node.items()}

    document: dict[str, Any] = filled(FastAPI.openapi(app))
    components = document.setdefault("components", {})
    components["schemas"] = dict(sorted((components.get("schemas", {}) | named).items()))
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"token": []}, {}]}
