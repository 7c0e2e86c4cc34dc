"""Rows that the database itself refuses to change.

A model declares `permanent = Permanent(...)`. Triggers are made from these declarations after
every `migrate` and dropped before it, so that a migration can still reshape old rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.db import connections, models

PREFIX = "permanent_"


@dataclass(frozen=True)
class Permanent:
    """Rows for which the SQL condition `when` holds can be neither changed nor deleted.

    The condition calls the row `{row}`. The fields in `but` stay writable. With `closed`, no row
    that meets the condition can be added either. With `removable`, rows can be deleted after all.
    """

    when: str = "1 = 1"
    but: tuple[str, ...] = ()
    closed: bool = False
    removable: bool = False


def _guards(model: type[models.Model], differs: str) -> Iterator[tuple[str, str]]:
    """Each SQL event that the model guards against, and the condition that refuses it."""
    rule: Permanent | None = getattr(model, "permanent", None)
    if rule is None:
        return
    old, new = (f"({rule.when.format(row=row)})" for row in ("OLD", "NEW"))
    changed = " OR ".join(
        f'OLD."{field.column}" {differs} NEW."{field.column}"'
        for field in model._meta.concrete_fields
        if field.name not in rule.but
    )
    if not rule.removable:
        yield "DELETE", old
    yield "UPDATE", f"({old} OR {new if rule.closed else '1 = 0'}) AND ({changed})"
    if rule.closed:
        yield "INSERT", new


def drop_triggers(using: str = "default", **_: Any) -> None:
    connection = connections[using]
    if connection.vendor == "sqlite":
        listing, drop = "SELECT name FROM sqlite_master WHERE type = 'trigger'", "DROP TRIGGER {}"
    else:
        listing = "SELECT proname FROM pg_proc WHERE pg_function_is_visible(oid)"
        drop = "DROP FUNCTION {} CASCADE"
    with connection.cursor() as cursor:
        cursor.execute(listing)
        for (name,) in cursor.fetchall():
            if name.startswith(PREFIX):
                cursor.execute(drop.format(name))


def install_triggers(using: str = "default", **_: Any) -> None:
    drop_triggers(using)
    connection = connections[using]
    sqlite = connection.vendor == "sqlite"
    tables = connection.introspection.table_names()
    with connection.cursor() as cursor:
        for model in apps.get_models(include_auto_created=True):
            table = model._meta.db_table
            if table not in tables:
                continue
            for event, refused in _guards(model, "IS NOT" if sqlite else "IS DISTINCT FROM"):
                name = f"{PREFIX}{table}_{event.lower()}"
                head = f"CREATE TRIGGER {name} BEFORE {event} ON {table} FOR EACH ROW"
                message = f"'This {model._meta.verbose_name} is permanent and cannot be changed'"
                if sqlite:
                    cursor.execute(
                        f"{head} WHEN {refused} BEGIN SELECT RAISE(ABORT, {message}); END"
                    )
                    continue
                cursor.execute(
                    f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
                    f"IF {refused} THEN RAISE integrity_constraint_violation "
                    f"USING MESSAGE = {message}; END IF; "
                    f"RETURN {'OLD' if event == 'DELETE' else 'NEW'}; END $$"
                )
                cursor.execute(f"{head} EXECUTE FUNCTION {name}()")
