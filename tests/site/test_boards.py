import pytest
from django.utils import timezone

from consortium.boards import rankings
from consortium.suites import versions
from tests.support import factories
from tests.support.boards import import_text, names, small_board
from tests.support.factories import make_model, make_suite, publish
from tests.support.pages import text_of

pytestmark = pytest.mark.django_db


def test_an_empty_site_says_what_is_missing(client):
    expected = {
        "/": "No suite version has been released yet",
        "/suites/": "No suite version has been released yet",
        "/organisations/": "No organisation has been admitted yet",
        "/compare/": "nothing to compare",
        "/method/": "floor of 1.0%",
    }
    for address, words in expected.items():
        assert words in client.get(address).text
    for address in ("/suites/x/", "/suites/x/board/", "/models/a/b/", "/organisations/x/"):
        assert client.get(address).status_code == 404


def test_a_pending_version_shows_its_progress_and_hides_no_finished_board(client):
    first = make_suite("one", reference_skill=None, is_demonstration=True)
    factories.finish_run(first.submissions.get().runs.first())
    page = client.get("/").text
    assert "1 of 3 runs finished" in page
    assert "This suite is a demonstration" in page
    assert "waiting for the reference model" in client.get("/suites/one/").text

    factories.finish_submission(first.submissions.get())
    make_suite("two", reference_skill=None)
    versions.close(first, timezone.now())
    rankings.advance()
    page = client.get("/").text
    assert all(words in page for words in ("Download", "still being run", ">closed<"))
    assert "Not enough data" in client.get("/suites/one/").text
    assert client.get("/", {"suite": "two"}).url == "/suites/two/board/"


def test_a_page_is_drawn_again_when_a_result_is_published(client):
    suite = make_suite("one")
    rankings.advance()
    assert "acme/new" not in client.get("/").text
    publish(suite, make_model("acme/new"))
    rankings.advance()
    assert "acme/new" in client.get("/").text


def test_a_delegate_and_the_public_never_get_each_others_page(client):
    import_text("model,a\nbase,.5\n")
    delegate = factories.make_delegate()
    for _ in range(2):
        client.force_login(delegate, backend="django.contrib.auth.backends.ModelBackend")
        assert "Log in" not in client.get("/").text
        client.logout()
        assert "Log in" in client.get("/").text


def test_a_result_under_review_is_on_no_public_page(client):
    suite = make_suite("one")
    secret = factories.make_submission(suite, make_model("acme/secret", licence="secret-terms"))
    result = factories.finish_submission(secret)
    rankings.advance()
    own = f"/organisations/{secret.organisation.slug}/"
    for address in ("/", "/?as_of=2999-01-01", "/suites/one/", "/compare/", own):
        assert "secret" not in client.get(address).text
    assert "secret" not in client.get("/compare/", {"model": [result.pk, "acme/reference"]}).text
    assert client.get("/models/acme/secret/").status_code == 404


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"max_size": "huge"}, "write it as 7B"),
        ({"since": "soon"}, "valid date"),
        ({"task": "gone"}, "no task named"),
    ],
)
def test_a_bad_filter_is_explained_and_the_others_are_kept(client, query, cause):
    import_text("model,a\nbase,.5\nrival,.6\n")
    response = client.get("/", query | {"search": "riv", "page": "last", "view": "odd"})
    assert response.status_code == 400
    assert all(words in response.text for words in (cause, 'value="riv"', "1 model"))
    assert "max_size:" not in response.text


def test_a_budget_of_the_size_that_is_shown_holds_its_model():
    sizes = {"base": 70_426_624, "over": 70_450_001, "under": 70_351_000}
    facts = {model: {"parameters": count} for model, count in sizes.items()}
    import_text("model,a\nbase,.5\nover,.6\nunder,.4\n", facts=facts)
    assert names("imported:table", max_size="70.4M", min_size="70.4M") == ["base", "under"]
    assert names("imported:table", max_size="70426623") == ["under"]


@pytest.mark.slow
def test_only_the_embedded_board_may_be_framed(client):
    small_board()
    embedded = client.get("/suites/one/embed/?max_size=3B&rows=1")
    assert "X-Frame-Options" not in embedded and not embedded.cookies
    assert "frame-ancestors *" in embedded["Content-Security-Policy"]
    assert "acme/spiky" in embedded.text and "other/small" not in embedded.text
    board = client.get("/")
    assert board["X-Frame-Options"] == "DENY" and "/suites/one/embed/" in board.text
    assert "frame-ancestors 'none'" in board["Content-Security-Policy"]


@pytest.mark.slow
def test_an_old_version_leads_to_its_own_method_and_health(client):
    old = small_board()
    factories.make_suite("two", protocol=factories.make_protocol(name="later"), previous=old)
    assert "/method/?suite=one" in client.get("/suites/one/board/").text
    assert "/tasks/health/?suite=one" in client.get("/suites/one/").text
    assert client.get("/method/?suite=one").context["version"] == old
    assert client.get("/tasks/health/?suite=one").context["suite"] == old


def test_a_comparison_says_only_what_its_numbers_bear_out(client):
    table = "model,a,b\nbase,.5 ± .01,.5 ± .01\nacme/gpt2,.701 ± .01,.7 ± .01\n"
    others = [f"m{n}" for n in range(6)]
    import_text(table + "".join(f"{model},.7 ± .01,.7 ± .01\n" for model in others))
    text = text_of(client.get("/compare/", {"model": ["gpt2", "m0", "base"]}))
    assert "Too close to call between acme/gpt2 and m0" in text and "wins by" not in text
    assert "The ratio of m0 is 1.400 times that of base" in text
    assert "not 8" in client.get("/compare/", {"model": ["gpt2", "base", *others]}).text


def test_an_imported_board_is_marked_everywhere_and_its_text_stays_text(client):
    name = "<i>a b?#%</i>"
    rows = "".join(f"m{n},.{n},.{n + 1}\n" for n in range(1, 5))
    import_text(f"model,<u>t</u>,b\nbase,.5,.5\n{name},.9,.4\n{rows}")
    board = client.get("/")
    model = board.text.split('<th scope="row"><a href="')[1].split('"')[0]
    assert "&lt;i&gt;a b?#%" in client.get(model).text
    pages = [
        board,
        client.get("/", {"view": "tasks", "task": "<u>t</u>"}),
        client.get("/", {"view": "measures"}),
        client.get("/suites/"),
        client.get("/suites/imported:table/"),
        client.get(model),
        client.get("/compare/", {"model": [name, "base"]}),
    ]
    for page in pages:
        assert page.status_code == 200
        assert "imported, not run here" in page.text
        assert "<i>" not in page.text
        assert "<u>" not in page.text


@pytest.mark.slow
def test_a_mistyped_model_does_not_lose_the_comparison(client):
    small_board()
    page = client.get("/compare/", {"model": ["acme/even", "acme/spikey", "other/weak"]}).text
    assert "acme/spikey&#x27; is not on the board" in page
    assert "acme/even wins by a unanimous decision" in page
