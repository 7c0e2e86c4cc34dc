"""Reading every address that the URL resolver knows."""

import itertools
import re
import zipfile
from io import BytesIO

from django.apps import apps
from django.urls import URLResolver, get_resolver

PLACEHOLDER = re.compile(r"<(?:(\w+):)?(\w+)>")
NO_UUID = "00000000-0000-0000-0000-000000000000"


def routes(patterns, prefix="/"):
    for each in patterns:
        if not isinstance(each, URLResolver):
            yield prefix + str(each.pattern)
        elif each.app_name != "admin":
            yield from routes(each.url_patterns, prefix + str(each.pattern))


def addresses_from(candidates):
    """`candidates(route, converter, name)` gives what to try in the place of a parameter."""
    for route in sorted(set(routes(get_resolver().url_patterns))):
        choices = [candidates(route, *found) for found in PLACEHOLDER.findall(route)]
        for values in itertools.product(*choices):
            yield PLACEHOLDER.sub("{}", route).format(*values)


def column(table, field="pk"):
    return list(apps.get_model(table).objects.order_by("pk").values_list(field, flat=True))


def every_address():
    """With every row that each can name. A route whose parameters are not known here fails."""
    tasks = column("suites.Task", "record")
    reports = {*column("runs.Run", "report"), *column("runs.Grading", "commitments")} - {""}
    uploads = [
        m.get("entering", {}).get("uploads", {}) for m in column("governance.Proposal", "motion")
    ]
    snapshots = {d for each in (*(t["snapshots"] for t in tasks), *uploads) for d in each.values()}
    slugs, proposals = column("suites.SuiteVersion", "slug"), column("governance.Proposal")
    known = {
        "results id": column("results.Result"),
        "submissions id": column("runs.Submission"),
        "previews preview_id": column("previews.Preview"),
        "self-runs id": column("launches.SelfRun"),
        "objections id": column("results.Objection"),
        "objections pk": column("results.Objection"),
        "proposals id": proposals,
        "proposals pk": proposals,
        "proposals kind": ["add_task", "replace_task", "open_task"],
        "organisations slug": column("members.Organisation", "slug"),
        "models name": sorted(set(column("runs.HubModel", "hub_id"))),
        "suites slug": slugs,
        "suites task": sorted(set(column("suites.Task", "name"))),
        "uploads id": column("suites.Upload"),
        "links slug": slugs,
        "tasks digest": column("suites.Task", "digest"),
        "tasks split": ["train", "validation", "test"],
        "snapshots digest": sorted(snapshots | reports),
        "worker attempt": column("runs.Attempt")[-2:],
        "worker digest": sorted(snapshots),
    }
    # These name nothing of a task or a model.
    aside = (
        "account",
        "invitations",
        "password",
        "bylaws",
        "resolutions",
        "worker run",
        "links revision",
        "suites revision",
    )

    def candidates(route, converter, name):
        key = f"{route.removeprefix('/api/v1').split('/')[1]} {name}"
        assert key in known or key.startswith(aside), f"Say what {name} can be in {route}."
        return known.get(key) or [NO_UUID if converter == "uuid" else 1]

    yield from addresses_from(candidates)
    results = apps.get_model("results.Result").objects
    for slug in slugs:
        keys = results.filter(suite__slug=slug).values_list("pk", flat=True)
        for pair in itertools.combinations(keys, 2):
            query = "model={}&model={}".format(*pair)
            yield from (
                f"/compare/?suite={slug}&{query}",
                f"/api/v1/suites/{slug}/comparison?{query}",
            )
    yield "/api/v1/results?under_review=true"
    for table in ("runs.Submission", "results.Result", "suites.Task", "members.AuditEntry"):
        listing = f"/admin/{table.lower().replace('.', '/')}/"
        yield from (listing, *(f"{listing}{pk}/change/" for pk in column(table)[-6:]))


def crawl(client, wanted, **options):
    found = {}
    for address in wanted:
        response = client.get(address, **options)
        body = response.getvalue()
        if body.startswith(b"PK\3\4"):
            bundle = zipfile.ZipFile(BytesIO(body))
            body = b"".join(map(bundle.read, bundle.namelist()))
        assert response.status_code < 500 or address == "/readyz", address
        found[address] = (response.status_code, body.decode(errors="replace"))
    return found
