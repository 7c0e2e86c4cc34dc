"""What pages and routes show of a database row, with each field named once.

class Line(RowView):
    created_at: datetime                          # submission.created_at
    suite: Annotated[str, From("suite.slug")]     # submission.suite.slug
    cost: float

Line.of(submission, cost=1)
"""

from dataclasses import dataclass
from typing import Any, Self, get_args

from django.core.exceptions import ObjectDoesNotExist
from pydantic import BaseModel


@dataclass(frozen=True)
class From:
    """A dotted path from the row. It gives None if a related row on the way is absent."""

    path: str

    def read(self, row: Any) -> Any:
        try:
            for name in self.path.split("."):
                row = None if row is None else getattr(row, name)
        except ObjectDoesNotExist:
            return None
        return row


class RowView(BaseModel):
    @classmethod
    def of(cls, row: object, /, **given: Any) -> Self:
        """Read from the row each field that is not given. Blank text is null where that is allowed.

        A field with a default is never read, so one that only some may see stays hidden unless it
        is given.
        """
        for name, field in cls.model_fields.items():
            if name not in given and field.is_required():
                source = next((it for it in field.metadata if isinstance(it, From)), From(name))
                value, nullable = source.read(row), type(None) in get_args(field.annotation)
                given[name] = None if value == "" and nullable else value
        return cls(**given)
