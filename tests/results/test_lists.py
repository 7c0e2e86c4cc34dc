"""What lists many results asks the database as often for few as for more."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from consortium.operations.tick import tick
from tests.support import factories as make


@pytest.mark.slow
def test_no_list_makes_a_query_for_each_result(db, client):
    suite = make.make_suite("1.0", tasks=1)

    def queries(more):
        for _ in range(more):
            make.publish(suite)
        assert not tick()
        counts = []
        for address in ("/api/v1/results", "/feed.atom", "/api/v1/suites/1.0/every-eval-ever.zip"):
            client.get(address)
            with CaptureQueriesContext(connection) as made:
                assert client.get(address).status_code == 200
            counts.append(len(made))
        return counts

    assert queries(1) == queries(3)
