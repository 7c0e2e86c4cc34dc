"""Finding a task, a protocol or a suite, by the name of one that ships or by its path."""

from pathlib import Path

from consortium.spec.errors import Refusal
from consortium.spec.protocol import Protocol
from consortium.spec.suite import SuiteDefinition
from consortium.spec.task import TaskDefinition
from consortium.taskdata.documents import Document, read_document
from consortium.taskdata.readers.sheets import read_file

_PACKAGE = Path(__file__).resolve().parents[1]
# The wheel holds the fixtures inside the package; a checkout has them beside it.
ROOT = _PACKAGE / "fixtures" if (_PACKAGE / "fixtures").is_dir() else _PACKAGE.parent / "fixtures"


def names(kind: str) -> list[str]:
    return sorted(path.stem for path in (ROOT / f"{kind}s").glob("*.yaml"))


def locate(kind: str, name_or_path: str | Path, beside: Path = Path()) -> Path:
    if str(name_or_path) in names(kind):
        return ROOT / f"{kind}s" / f"{name_or_path}.yaml"
    if (path := beside / name_or_path).is_file():
        return path
    raise Refusal(
        f"There is no {kind} named {str(name_or_path)!r}, and no such file. "
        f"These ship: {', '.join(names(kind))}."
    )


def _read(path: Path, record: type[Document]) -> Document:
    return read_document(read_file(path), str(path), record)


def load_task(name_or_path: str | Path, beside: Path = Path()) -> TaskDefinition:
    return _read(locate("task", name_or_path, beside), TaskDefinition)


def load_protocol(name_or_path: str | Path, beside: Path = Path()) -> Protocol:
    return _read(locate("protocol", name_or_path, beside), Protocol)


def load_suite(name_or_path: str | Path) -> SuiteDefinition:
    return _read(locate("suite", name_or_path), SuiteDefinition)
