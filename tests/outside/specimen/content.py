"""The smallest content of each type."""

import base64
import io
import wave

import mcp_types as types

# One grey pixel.
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg=="
IMAGE = types.ImageContent(data=PNG, mime_type="image/png")


def text(words):
    return types.TextContent(text=words)


def silence():
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16))
    return types.AudioContent(
        data=base64.b64encode(file.getvalue()).decode(), mime_type="audio/wav"
    )


def document(uri, words, mime_type="text/plain"):
    return types.TextResourceContents(uri=uri, text=words, mime_type=mime_type)


def embedded(uri, words, mime_type="text/plain"):
    return types.EmbeddedResource(resource=document(uri, words, mime_type))
