"""What the Hub's client does not tell apart."""

import httpx2


def refuses_token(response: httpx2.Response) -> bool:
    """Whether the Hub objects to the token that was sent, whatever was asked for.

    The client takes nearly any 401 for a missing repository. But to a token that it accepts, the
    Hub answers 404 for what is missing or private, and 403 for what is gated.
    """
    if "Authorization" not in response.request.headers:
        return False
    too_narrow = "token" in response.headers.get("X-Error-Message", "").lower()
    return response.status_code == 401 or (response.status_code == 403 and too_narrow)
