"""The pictures that a visitor uploads."""

import io

from PIL import Image, ImageOps
from pydantic import Base64Bytes, BaseModel

from ..importers.pictures import open_picture

MAX_UPLOAD_MB = 64


class Upload(BaseModel):
    """A file, under its name on the visitor's machine."""

    name: str
    content: Base64Bytes | None  # None for a file over `MAX_UPLOAD_MB`, which the page does not send


def open_uploads(start: Upload | None, goal: Upload | None) -> list[Image.Image]:
    """Both pictures, or an error that names each one that is wrong."""
    pictures = []
    problems = []
    for role, upload in (("start", start), ("goal", goal)):
        try:
            pictures.append(_open(upload))
        except ValueError as error:
            name = "" if upload is None else f", “{upload.name}”,"
            problems.append(f"the {role} picture{name} {error}")
    if problems:
        raise ValueError(f"{'; '.join(problems)}. Choose a PNG, JPEG or HEIC file for each.")
    return pictures


def _open(upload: Upload | None) -> Image.Image:
    if upload is None:
        raise ValueError("is missing")
    if upload.content is None:
        raise ValueError(f"is larger than {MAX_UPLOAD_MB} MB")
    try:
        picture = ImageOps.exif_transpose(Image.open(io.BytesIO(upload.content)))
        open_picture(picture)  # the env's own refusal would not say which of the two it means
    except Image.UnidentifiedImageError as error:
        raise ValueError("is not a picture in a format that this page reads") from error
    except Image.DecompressionBombError as error:
        raise ValueError("has too many pixels") from error
    except (OSError, SyntaxError, ValueError) as error:  # Pillow's decoders raise all three
        raise ValueError("is damaged, or has pixels of a kind that this page cannot read") from error
    return picture
