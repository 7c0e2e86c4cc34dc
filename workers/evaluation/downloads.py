"""Reading a consortium's public routes, as anyone may."""

import httpx2

from consortium.spec.errors import Unavailable
from consortium.spec.hub.deadlines import Headway
from consortium.spec.terminal import printable

MOST_BYTES = 2**30


class NotDelivered(Unavailable):
    """`answer` is the site's status, or else the name of what went wrong."""

    def __init__(self, url: str, answer: int | str) -> None:
        super().__init__(f"{printable(url)} could not be fetched ({answer}).")
        self.answer = answer


def download(site: str, route: str) -> bytes:
    url, content = f"{site.rstrip('/')}/api/v1/{route}", bytearray()
    headway = Headway(content.__len__)
    try:
        with httpx2.stream("GET", url, timeout=60, follow_redirects=True) as response:
            for chunk in response.raise_for_status().iter_bytes():
                content += chunk
                if len(content) > MOST_BYTES:
                    raise NotDelivered(url, "it is over 1 GiB")
                if headway.has_stalled():
                    raise NotDelivered(url, headway.too_little)
    except httpx2.HTTPStatusError as error:
        raise NotDelivered(url, error.response.status_code) from error
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise NotDelivered(url, type(error).__name__) from error
    return bytes(content)
