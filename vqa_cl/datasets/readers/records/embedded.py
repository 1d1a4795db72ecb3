"""Pictures that a table holds itself: as Hugging Face stores them, or in base64."""

import base64
import hashlib
from pathlib import PurePosixPath

from vqa_cl.errors import UserError

_BASE64 = ("/9j/", "iVBORw0KGgo", "UklGR", "R0lGOD")  # How JPEG, PNG, WebP and GIF begin.
_PRINTED = ("{'bytes'", '{"bytes"', "<PIL.")  # What saving such a table as CSV leaves.


def is_picture(cell: object) -> bool:
    cell = _only(cell)
    if isinstance(cell, str):
        return cell.startswith(_BASE64 + _PRINTED)
    return isinstance(cell, bytes) or (isinstance(cell, dict) and "bytes" in cell)


def content_of(cell: object, where: str) -> bytes:
    """Empty if the cell has none."""
    cell = _only(cell)
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    if isinstance(content, str) and content.startswith(_BASE64):
        try:
            return base64.b64decode(content)
        except ValueError as error:
            raise UserError(f"{where}: the picture is not valid base64 ({error}).") from error
    return content if isinstance(content, bytes) else b""


def name_of(cell: object, where: str, one_only: bool = False) -> object:
    """Different pictures may share a file name, so a hash of the content is its folder."""
    if not is_picture(cell := _only(cell)):
        return None if one_only and isinstance(cell, list) else cell
    path = str(cell.get("path") or "") if isinstance(cell, dict) else ""
    if not (content := content_of(cell, where)):
        return path
    return f"p{hashlib.sha256(content).hexdigest()[:20]}/{PurePosixPath(path).name}".rstrip("/")


def _only(cell: object) -> object:
    """Chats list their images even if there is one, and may give it as a data URL."""
    cell = next(iter(cell), None) if isinstance(cell, list) and len(cell) < 2 else cell
    return cell.partition(",")[2] if isinstance(cell, str) and cell.startswith("data:") else cell
