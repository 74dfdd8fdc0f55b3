"""The three files that a page loads. The style sheet and the script are those of `static/`, joined, `base` first."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

STYLES, SCRIPT, PLOTLY = "rankscope.css", "rankscope.js", "plotly.min.js"
MEDIA_TYPES = {STYLES: "text/css", SCRIPT: "text/javascript", PLOTLY: "text/javascript"}


@dataclass(frozen=True)
class Asset:
    text: str

    @cached_property
    def _digest(self) -> bytes:
        return hashlib.sha256(self.text.encode()).digest()

    @property
    def version(self) -> str:
        return self._digest.hex()[:12]

    @property
    def policy_source(self) -> str:
        """What a Content-Security-Policy names, to let this script and no other stand in a page."""
        return f"'sha256-{base64.b64encode(self._digest).decode()}'"


@cache
def asset(name: str) -> Asset:
    if name == PLOTLY:
        return Asset((_folder_of("plotly") / "package_data" / PLOTLY).read_text(encoding="utf-8"))
    files = Path(__file__).with_name("static").glob(f"*{Path(name).suffix}")
    ordered = sorted(files, key=lambda file: (file.stem != "base", file.name))
    return Asset("\n".join(file.read_text(encoding="utf-8") for file in ordered))


def _folder_of(package: str) -> Path:
    """Without importing it, since only its script is used."""
    if not (spec := find_spec(package)) or not spec.origin:
        raise ModuleNotFoundError(f"the pages need the package {package}")
    return Path(spec.origin).parent
