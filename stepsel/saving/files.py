"""The envelope of a saved model: its format number and its checksum."""

import hashlib
import json
import os
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stepsel.arguments import file_path
from stepsel.errors import SavedModelError
from stepsel.saving.values import decoded, encoded

FORMAT = 1


def write(path: Any, model: dict[str, Any]) -> None:
    """Either the whole file is written, or whatever was at `path` stays."""
    body = encoded(model)
    envelope = {"stepsel_format": FORMAT, "written_by": version("stepsel"), "sha256": checksum(body), "model": body}
    target = file_path("path", path).resolve()
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as folder:
        with open(draft := Path(folder, target.name), "w", encoding="utf-8") as file:
            json.dump(envelope, file, allow_nan=False)
            file.write("\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def read(path: Any) -> dict[str, Any]:
    raw = file_path("path", path).read_bytes()
    try:
        envelope = json.loads(raw)
    except (ValueError, RecursionError) as error:
        if b'"stepsel_format"' in raw[:100] or b'{"stepsel_format"'.startswith(raw):
            raise SavedModelError(f"{path} is cut short or damaged ({error}). Get a new copy.") from error
        envelope = None
    if not isinstance(envelope, dict) or not isinstance(number := envelope.get("stepsel_format"), int):
        raise SavedModelError(f"{path} is not a model that stepsel saved.")
    if number > FORMAT:
        raise SavedModelError(
            f"{path} has format {number}, from a later stepsel ({envelope.get('written_by')}); this one reads up to "
            f"format {FORMAT}. Upgrade stepsel."
        )
    if number < 1 or envelope.get("sha256") != checksum(envelope.get("model")):
        raise SavedModelError(f"{path} was edited after it was saved: its checksum does not match. Get a new copy.")
    return json.loads(raw, object_hook=decoded)["model"]


def checksum(body: Any) -> str:
    """Of the content and not its layout, so that indenting the file or changing its line ends does no harm."""
    return hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
