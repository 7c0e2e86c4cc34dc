"""The API against its own description. `SCHEMATHESIS_EXAMPLES=50` makes the search longer."""

import os
import subprocess
import sys
from collections import defaultdict

import pytest
from ninja.openapi.schema import OpenAPISchema

from consortium.api.root import api
from consortium.governance import proposals
from consortium.operations.tick import tick
from tests.support import factories as make


@pytest.mark.slow
def test_no_generated_request_is_a_server_error(site, hub, tmp_path):
    hub.add_model("openai-community/gpt2", make.model_files())
    suite, chair = make.make_suite("1.0"), make.make_delegate(chair=True)
    result = make.publish(suite, delegate=chair)
    proposal = proposals.propose(chair, "close_suite", "It has served.", suite="1.0")
    tick()
    # Most generated requests then name things that exist.
    (tmp_path / "schemathesis.toml").write_text(f"""
        [dictionaries.known]
        values = ["1.0", "{result.pk}", "{result.submission_id}", {proposal.pk}]
        [parameters]
        "path.slug" = {{ dictionary = "known", probability = 0.7 }}
        "path.id" = {{ dictionary = "known", probability = 0.7 }}
    """)
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"]
    command += ["run", f"{site}/api/v1/openapi.json", "--checks=not_a_server_error", "--seed=1"]
    command += ["--header", f"Authorization: {make.bearer(chair)['Authorization']}"]
    command += ["--phases=examples,fuzzing", "--no-shrink", "--suppress-health-check=all"]
    command += [f"--max-examples={os.environ.get('SCHEMATHESIS_EXAMPLES', 5)}"]
    # It would revoke the token that it is using.
    command += ["--exclude-path=/api/v1/account/tokens/{id}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


def test_the_documentation_loads_from_this_site_alone(visit, site):
    page, requested, errors = visit(), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto("/api/v1/docs")
    page.get_by_text("/api/v1/suites/{slug}/leaderboard", exact=True).wait_for()
    assert [url for url in requested if not url.startswith((site, "data:"))] == []
    assert errors == []


def test_no_two_shapes_share_a_name_in_the_document(monkeypatch):
    """Ninja keeps the last of them, and so would describe a key as something else."""
    shapes, add = defaultdict(set), OpenAPISchema.add_schema_definitions

    def note(document, definitions):
        for name, shape in definitions.items():
            shapes[name].add(tuple(shape.get("properties") or shape.get("enum") or ()))
        add(document, definitions)

    monkeypatch.setattr(OpenAPISchema, "add_schema_definitions", note)
    api.get_openapi_schema()
    assert shapes and {name: each for name, each in shapes.items() if len(each) > 1} == {}
