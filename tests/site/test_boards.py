import pytest
from django.utils import timezone

from consortium.boards import standings
from consortium.suites import versions
from tests.support import factories
from tests.support.boards import import_text, small_board
from tests.support.factories import make_model, make_suite, publish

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
    standings.advance()
    page = client.get("/").text
    assert all(words in page for words in ("Download", "still being run", ">closed<"))
    assert "Not enough data" in client.get("/suites/one/").text
    assert client.get("/", {"suite": "two"}).url == "/suites/two/board/"


def test_a_page_is_drawn_again_when_a_result_is_published(client):
    suite = make_suite("one")
    standings.advance()
    assert "acme/new" not in client.get("/").text
    publish(suite, make_model("acme/new"))
    standings.advance()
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
    standings.advance()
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
def test_a_bad_filter_is_explained_above_the_whole_board(client, query, cause):
    import_text("model,a\nbase,.5\nrival,.6\n")
    response = client.get("/", query | {"search": "typed", "page": "last", "view": "odd"})
    assert response.status_code == 400
    assert all(words in response.text for words in (cause, 'value="typed"', "rival"))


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


def test_a_mistyped_model_does_not_lose_the_comparison(client):
    small_board()
    page = client.get("/compare/", {"model": ["acme/even", "acme/spikey", "other/weak"]}).text
    assert "acme/spikey&#x27; is not on the board" in page
    assert "acme/even wins by a unanimous decision" in page
