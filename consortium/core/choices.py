"""The values that a model's field can take."""

from typing import Any

from django.db import models
from pydantic_core import core_schema


class NamedChoices(models.TextChoices):
    """The OpenAPI document has one space for all names, so there `Run.State` is `RunState`."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.EnumSchema:
        name = cls.__qualname__.replace(".", "")
        return core_schema.enum_schema(cls, list(cls), sub_type="str", ref=name)
