from django.urls import resolve

from consortium.site.urls import urlpatterns


def test_no_fixed_address_is_hidden_by_one_that_takes_any_name():
    fixed = [each for each in urlpatterns if not each.pattern.converters]
    assert [resolve(f"/{each.pattern}").url_name for each in fixed] == [each.name for each in fixed]
