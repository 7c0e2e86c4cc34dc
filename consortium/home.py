"""The folder in which a consortium keeps its own files."""

import os
import secrets
from pathlib import Path


def default_home() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "lm-consortium"


def stored_secret(path: Path) -> str:
    """A secret made on first use. Processes that start together all get the same one."""
    if not path.exists():
        draft = path.with_name(f".{path.name}-{os.getpid()}")
        draft.touch(mode=0o600)
        draft.write_text(secrets.token_urlsafe(48))
        try:
            path.hardlink_to(draft)
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    return path.read_text()
