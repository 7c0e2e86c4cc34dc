"""Table rows as JSON Lines, the same from SQLite and PostgreSQL.

Django's own dump reads today's models and rounds times to milliseconds. This one takes the models
of any migration state, so that an old backup still loads, and keeps every value exactly.
"""

import base64
import json
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from typing import Any

from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connection, models
from django.utils.duration import duration_iso_string

Table = type[models.Model]

APPS = (
    "members",
    "suites",
    "runs",
    "results",
    "boards",
    "calibration",
    "previews",
    "launches",
    "governance",
    "otp_static",
    "otp_totp",
)


def tables(registry: Apps) -> list[Table]:
    every = registry.get_models(include_auto_created=True)
    return [table for table in every if table._meta.app_label in APPS]


def _encode(value: Any) -> str:
    """A value that JSON lacks, as the text that its field's `to_python` reads back."""
    if isinstance(value, bytes | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, timedelta):
        return duration_iso_string(value)
    return value.isoformat() if isinstance(value, date) else str(value)


def dump(table: Table) -> Iterator[bytes]:
    for row in table._base_manager.order_by("pk").values().iterator(chunk_size=500):
        yield json.dumps(row, default=_encode).encode() + b"\n"


def load(table: Table, lines: Iterable[bytes]) -> None:
    fields = {field.attname: field for field in table._meta.concrete_fields}
    for line in lines:
        row = {name: fields[name].to_python(value) for name, value in json.loads(line).items()}
        table(**row).save_base(raw=True, force_insert=True)
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), [table]):
            cursor.execute(statement)
