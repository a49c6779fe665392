"""The inbox's styles and scripts, which it serves itself. There is nothing to build."""

from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from fastapi import APIRouter, Response

router = APIRouter()

_HERE = Path(__file__).parent


class _Asset(NamedTuple):
    body: bytes
    kind: str
    version: str


def _joined(files: list[Path], kind: str) -> _Asset:
    body = b"\n".join(file.read_bytes() for file in files)
    return _Asset(body, kind, sha256(body).hexdigest()[:12])


# base.css comes first, so that the others can override it.
_STYLES = sorted(_HERE.glob("styles/*.css"), key=lambda file: (file.stem != "base", file.stem))
_ASSETS = {
    "styles.css": _joined(_STYLES, "text/css"),
    **{file.name: _joined([file], "text/javascript") for file in _HERE.glob("*.js")},
}


def path(name: str) -> str:
    return f"/assets/{name}?v={_ASSETS[name].version}"


@router.api_route("/assets/{name}", methods=["GET", "HEAD"])
async def serve(name: str, v: str = "") -> Response:
    if (asset := _ASSETS.get(name)) is None:
        return Response(status_code=404)
    # During an upgrade, a page from one node may ask another. That answer must not be kept.
    keep = "max-age=31536000, immutable" if v == asset.version else "no-store"
    headers = {"Cache-Control": keep, "X-Content-Type-Options": "nosniff"}
    return Response(asset.body, media_type=asset.kind, headers=headers)
