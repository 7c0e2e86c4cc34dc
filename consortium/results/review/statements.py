"""What people write about a result: grounds, answers and reasons."""

from consortium.spec.errors import Refusal

LONGEST = 4000


def checked(text: str, what: str) -> str:
    text = text.strip()
    if not text:
        raise Refusal(f"Give {what}.")
    if len(text) > LONGEST:
        raise Refusal(f"Give {what} in at most {LONGEST:,} characters.")
    return text
