"""Records that people write by hand, in YAML."""

from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from consortium.spec.records import Record, explain
from consortium.taskdata.readers.sheets import FileError, decode

MAX_DOCUMENT_BYTES = 100_000
MAX_VALUES = 10_000
MAX_DEPTH = 10

Document = TypeVar("Document", bound=Record)


def read_document(content: bytes | str, name: str, kind: type[Document]) -> Document:
    """Every scalar is read as text and typed by its field, so `no` and `1.10` stay as written."""
    if isinstance(content, str):
        content = content.encode(errors="surrogatepass")
    if len(content) > MAX_DOCUMENT_BYTES:
        raise FileError(name, f"it is larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes.")
    try:
        root = yaml.compose(decode(content, name), Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        cause = (
            f"this is not valid YAML ({error.problem}). Indent with spaces, and put text that "
            'holds ": " or starts with "{" in quotation marks.'
        )
        place = f"line {error.problem_mark.line + 1}" if error.problem_mark else None
        raise FileError(name, cause, place) from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise FileError(name, "this is not valid YAML.") from error
    if not isinstance(root, yaml.MappingNode):
        raise FileError(name, "it must be a YAML mapping, with one `field: value` a line.")
    try:
        return kind.model_validate(_Walk(name).value(root, depth=0))
    except ValidationError as error:
        raise FileError(name, explain(error)) from error


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # In single quotation marks a line break is written as a blank line, which misleads.
        return super().represent_scalar(tag, value, '"' if "\n" in value else style)


def write_document(record: Record) -> str:
    return yaml.dump(
        record.to_json(), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100
    )


class _Walk:
    """Turns YAML nodes into plain values, counting them because aliases can multiply them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.count = 0

    def error(self, node: yaml.Node, cause: str) -> FileError:
        return FileError(self.name, cause, f"line {node.start_mark.line + 1}")

    def value(self, node: yaml.Node, depth: int) -> Any:
        self.count += 1
        if self.count > MAX_VALUES or depth > MAX_DEPTH:
            raise self.error(node, "the document holds too many values, or nests too deeply.")
        if isinstance(node, yaml.SequenceNode):
            return [self.value(child, depth + 1) for child in node.value]
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, depth)
        if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in node.value):
            raise self.error(node, "the text holds a character that cannot be stored.")
        return node.value

    def mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any] | str:
        fields = {}
        for key_node, child in node.value:
            key = self.value(key_node, depth + 1)
            if not isinstance(key, str):
                raise self.error(key_node, "the name of a field must be plain text.")
            if key in fields:
                raise self.error(key_node, f"{key!r} is given twice.")
            unset = child.tag.endswith(":null")
            # To YAML, an unquoted {column} is a mapping with one empty field.
            if unset and node.flow_style and len(node.value) == 1 and not child.value:
                return f"{{{key}}}"
            fields[key] = None if unset else self.value(child, depth + 1)
        return {key: value for key, value in fields.items() if value is not None}
