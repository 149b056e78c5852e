"""Describes our endpoints, whose arguments may come in the URL, as JSON or as a multipart form."""

import inspect
from typing import Any

from fastapi import FastAPI

from cosfiredb.results.writers import MEDIA_TYPES
from cosfiredb_indexer.service.arguments import Arguments

_TEXT = {"type": "string"}
_FILE = {"type": "string", "format": "binary"}
_SOURCE = {
    "type": "object",
    "required": ["id"],
    "properties": {"id": _TEXT, "survey": _TEXT}
    | {name: {"type": ["number", "null"], "description": "ICRS degrees"} for name in ("ra", "dec")},
    "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
}


def json_object(**properties: Any) -> dict[str, Any]:
    return {"application/json": {"schema": {"type": "object", "properties": properties}}}


def table_of(key: str) -> dict[str, Any]:
    rows = {key: {"type": "array", "items": _SOURCE}}
    thumbnails = {"type": "array", "items": {"type": ["string", "null"]}}
    units = {"type": "object", "additionalProperties": _TEXT}
    files: dict[str, Any] = {media.partition(";")[0]: {} for media in MEDIA_TYPES.values()}
    return files | json_object(**rows, units=units, meta={"type": "object"}, thumbnails=thumbnails)


def _inlined(node: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_inlined(one, definitions) for one in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return definitions[node["$ref"].rpartition("/")[2]]
    return {key: _inlined(one, definitions) for key, one in node.items()}


def operation(
    method: str, path: str, answer: Any, model: type[Arguments], returns: dict[str, Any]
) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(answer) or "").partition("\n\n")
    schema = model.model_json_schema()
    schema = _inlined(schema, schema.pop("$defs", {}))
    # The web server refuses an overlong URL in plain text, and the cone search answers in XML.
    failure: dict[str, Any] = json_object(detail=_TEXT) | {"text/plain": {}, "text/xml": {}}
    described: dict[str, Any] = {
        "operationId": f"{method.lower()}_{answer.__name__}",
        "summary": summary,
        "description": description,
        "security": [{}, {"token": []}],
        "responses": {
            "200": {"description": "The answer", "content": returns},
            "4XX": {"description": "The request is refused", "content": failure},
            "503": {"description": "The server is busy", "content": failure},
        },
    }
    properties = schema["properties"]
    if method == "POST":
        content = {"application/json": {"schema": schema}}
        if "image" in properties:
            form = {**properties, "image": _FILE | {"description": "A FITS, PNG or JPEG cutout."}}
            content["multipart/form-data"] = {"schema": schema | {"properties": form}}
        return described | {"requestBody": {"required": True, "content": content}}
    parameters = [
        {
            "name": name,
            "in": "path" if f"{{{name}" in path else "query",
            "required": name in schema.get("required", ()),
            "description": one.get("description", ""),
            "schema": one,
        }
        for name, one in properties.items()
        if name != "image"
    ]
    return described | {"parameters": parameters}


def describe(app: FastAPI, paths: dict[str, Any]) -> None:
    """Add our endpoints and the token to what FastAPI knows of the app."""
    generated = app.openapi

    def description() -> dict[str, Any]:
        known = generated()
        schemes = {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
        components = known.get("components", {}) | schemes
        return known | {"paths": paths | known["paths"], "components": components}

    app.openapi = description  # type: ignore[method-assign]
