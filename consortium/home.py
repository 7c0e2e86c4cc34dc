"""The folder in which a consortium keeps its own files."""

import os
import secrets
from pathlib import Path


def default_home() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "lm-consortium"


def write_private(path: Path, content: bytes) -> None:
    """Only this user can read it, and it is on the disk when this returns."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def stored_secret(path: Path) -> str:
    """A secret made on first use. Processes that start together all get the same one."""
    if not path.exists():
        draft = path.with_name(f".{path.name}-{os.getpid()}")
        write_private(draft, secrets.token_urlsafe(48).encode())
        try:
            path.hardlink_to(draft)
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    return path.read_text()
