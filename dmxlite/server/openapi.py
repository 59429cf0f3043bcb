"""The OpenAPI description of the server."""

from typing import Any

from dmxlite import __version__

type Json = dict[str, Any]

_STRING: Json = {"type": "string"}
_STRINGS: Json = {"type": "array", "items": _STRING}
_RECORDS: Json = {"type": "array", "items": {"type": "object"}}
_MODEL_NAME: Json = {"name": "name", "in": "path", "required": True, "schema": _STRING}


def _describe_object(required: Json, **optional: Json) -> Json:
    return {"type": "object", "properties": required | optional, "required": list(required)}


def _describe_content(schema: Json, media_type: str = "application/json") -> Json:
    return {media_type: {"schema": schema}}


def _describe_operation(operation_id: str, summary: str, response: Json, request: Json | None = None) -> Json:
    error = {"description": "An error", "content": _describe_content({"$ref": "#/components/schemas/Error"})}
    operation: Json = {
        "operationId": operation_id,
        "summary": summary,
        "responses": {"200": {"description": "Success", "content": response}, "4XX": error},
    }
    return operation | ({"requestBody": {"required": True, "content": request}} if request else {})


def build_openapi_document() -> Json:
    rows = {"type": "array", "items": {"type": "array", "items": {}}}
    query = _describe_operation(
        "runQuery",
        "Run a DMX statement or script, and return the last statement's rows",
        _describe_content(_describe_object({"columns": _STRINGS, "rows": rows, "notices": _STRINGS}))
        | {"application/vnd.apache.arrow.stream": {}},
        _describe_content(_describe_object({"statement": _STRING}, parameters={"type": "object"})),
    )
    predict = _describe_operation(
        "predictCases",
        "Predict each target of the model for each case",
        _describe_content(_describe_object({"predictions": _RECORDS, "notices": _STRINGS})),
        _describe_content(_describe_object({"cases": _RECORDS})),
    )
    view = _describe_operation("viewModel", "The model's viewer", _describe_content(_STRING, "text/html"))
    health = _describe_operation(
        "getHealth", "Whether the server is up", _describe_content(_describe_object({"status": _STRING}))
    )
    soap = _describe_content(_STRING, "text/xml")
    error = _describe_object(
        {"message": _STRING, "hint": {"type": ["string", "null"]}},
        line={"type": "integer"},
        column={"type": "integer"},
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "dmxlite", "version": __version__},
        "security": [{"basic": []}, {"bearer": []}],
        "paths": {
            "/query": {"post": query},
            "/models": {"get": _describe_operation("listModels", "The models", _describe_content(_RECORDS))},
            "/models/{name}/predict": {"parameters": [_MODEL_NAME], "post": predict},
            "/models/{name}/view": {"parameters": [_MODEL_NAME], "get": view},
            "/xmla": {"post": _describe_operation("callXmla", "XMLA Discover and Execute", soap, soap)},
            "/openapi.json": {
                "get": _describe_operation(
                    "getOpenApi", "This document", _describe_content({"type": "object"})
                )
            },
            "/health": {"get": health | {"security": []}},
        },
        "components": {
            "schemas": {"Error": error},
            "securitySchemes": {name: {"type": "http", "scheme": name} for name in ("basic", "bearer")},
        },
    }
