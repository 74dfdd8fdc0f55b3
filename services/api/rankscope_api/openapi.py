"""What the OpenAPI document says of the token. The gate is middleware, so FastAPI cannot see it."""

from collections.abc import Collection
from typing import Any

from fastapi import FastAPI

_SCHEME = {
    "type": "http",
    "scheme": "bearer",
    "description": "RANKSCOPE_TOKEN, or for GET also RANKSCOPE_READ_TOKEN. A server that has no token asks for none.",
}


def declare_token(app: FastAPI, open_paths: Collection[str]) -> None:
    """With a token or without, so that every server has the same document."""
    describe = app.openapi

    def with_token() -> dict[str, Any]:
        document = describe()
        document.setdefault("components", {})["securitySchemes"] = {"token": _SCHEME}
        document["security"] = [{"token": []}]
        for path in open_paths:
            for operation in document["paths"].get(path, {}).values():
                operation["security"] = []
        return document

    app.openapi = with_token  # type: ignore[method-assign]
