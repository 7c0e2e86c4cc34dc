"""Reading the mail that waits to be sent."""

import re

from consortium.members.models import OutboxMail


def letters(to, about=""):
    """Oldest first. `to` is a delegate or an address."""
    sent = OutboxMail.objects.filter(recipient=getattr(to, "email", to), subject__contains=about)
    return list(sent.order_by("pk").values_list("body", flat=True))


def link_for(to, about=""):
    return re.search(r"http://[^/]+(/\S+)", letters(to, about)[-1])[1]
