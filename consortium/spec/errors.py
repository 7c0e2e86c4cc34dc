"""The errors that are meant for people to read."""


class Refusal(Exception):
    """Something asked of us cannot be done. The message names the cause and what to do next.

    Commands print it, pages show it and the API returns it with `status` and `code`.
    """

    status = 422
    code = "invalid"


class Forbidden(Refusal):
    """The caller has no right to this act."""

    status = 403
    code = "forbidden"


class Conflict(Refusal):
    """The act is well formed but does not fit the present state of things."""

    status = 409
    code = "conflict"


class Unavailable(Refusal):
    """A service that we depend on is down. Nobody is at fault, and trying again may work."""

    status = 503
    code = "unavailable"
