"""The secret from which aliases are made. Without it, nobody can test a guess at a name."""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path

from rankscope_bundle.errors import os_reason
from rankscope_tools.errors import ToolError

KEY_VARIABLE = "RANKSCOPE_ALIAS_KEY"


class Key:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode(errors="surrogateescape")

    def digest(self, *parts: object) -> bytes:
        return hmac.digest(self._secret, repr(parts).encode(errors="backslashreplace"), "sha256")

    def digits(self, count: int, *parts: object) -> str:
        return f"{int.from_bytes(self.digest(*parts)) % 10**count:0{count}}"

    def letters(self, count: int, *parts: object) -> str:
        """Consonants, which spell no word that a reader looks for."""
        return "".join("bcdfghjklmnpqrstvwxz"[byte % 20] for byte in self.digest(*parts)[:count])


def users_key() -> Key:
    """Made once, and kept in the home folder, so that a host has one alias in all of a user's bundles."""
    if secret := os.environ.get(KEY_VARIABLE):
        return Key(secret)
    try:
        path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "rankscope" / "alias-key"
        if not path.exists():
            _create(path)
        if not (secret := path.read_text(errors="replace").strip()):
            raise ToolError(f"{path} is empty: remove it, or set {KEY_VARIABLE}")
    except (OSError, RuntimeError) as error:
        reason = os_reason(error) if isinstance(error, OSError) else "there is no home folder"
        raise ToolError(f"the key for aliases cannot be kept ({reason}): set {KEY_VARIABLE} to a secret") from error
    return Key(secret)


def _create(path: Path) -> None:
    """Several hosts may share the folder and come at once: the first link wins, also on NFS."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(f".{secrets.token_hex(8)}")
    draft.touch(mode=0o600)
    try:
        draft.write_text(secrets.token_hex(32) + "\n")
        with suppress(FileExistsError):
            path.hardlink_to(draft)
    finally:
        draft.unlink()
