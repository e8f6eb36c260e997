"""Who may ask, and what is refused."""

import json

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from prometheus_client.parser import text_string_to_metric_families
from serving import history, in_process, ok, post

from recblend.errors import SettingError
from recblend.server.access import check_access
from recblend.server.messages import MAX_BODY

EVENT = {"user": "u", "item": 101}
LIST = "/v1/users/1/recommendations"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example", "127.0.0.1.example"])
def test_listening_off_loopback_needs_a_key(host):
    with pytest.raises(SettingError, match="needs an API key"):
        check_access(host, None)
    with pytest.raises(SettingError, match="An API key is"):
        check_access(host, "")
    check_access(host, "a-key")


def test_a_page_from_another_origin_can_neither_read_nor_write(client):
    foreign = [{"origin": "http://other.example"}, {"origin": "http://localhost:3000"}, {"origin": "null"}]
    foreign += [{"sec-fetch-site": "cross-site"}, {"sec-fetch-site": "same-site"}]
    foreign += [{"host": "rebound.example", "origin": "http://rebound.example", "sec-fetch-site": "same-origin"}]
    for headers in foreign:
        for method, path in ("GET", LIST), ("POST", "/v1/events"), ("DELETE", "/v1/users/1"), ("OPTIONS", LIST):
            response = client.request(method, path, headers=headers, json={"events": [EVENT]})
            assert response.status_code == 403
            assert "access-control-allow-origin" not in response.headers
    assert history(client, 1) and not history(client, "u")
    for own in {"origin": "http://localhost"}, {"host": "[::1]:80"}, {"host": "127.0.0.1:8000"}:
        ok(client.get(LIST, headers=own))
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert "frame-ancestors 'none'" in client.get("/", headers=link).headers["content-security-policy"]


def test_a_key_guards_all_that_holds_data(rated, sqlite):
    with in_process(rated, sqlite, key="a-key") as client:
        description = ok(client.get("/openapi.json"))
        for path, operations in description["paths"].items():
            for method, operation in operations.items():
                response = client.request(method, path.format(user=1, item=101), headers={"x-api-key": "a-ke"})
                assert response.status_code == (200 if path == "/healthz" else 401)
                assert bool(operation["security"]) == (path != "/healthz")
        ok(client.get(LIST, headers={"authorization": "Bearer a-key", "host": "films.example"}))
        ok(client.get(LIST, headers={"x-api-key": "a-key"}))


REFUSED = [
    ("GET", f"{LIST}?k=1001", None, "k: Input should be less than or equal to 1000"),
    ("GET", f"{LIST}?k=0", None, "k: "),
    ("GET", f"{LIST}?k=101&explain=true", None, "100 at most"),
    ("GET", f"{LIST}?diversity=nan", None, "diversity"),
    ("GET", f"{LIST}?cursor=abc", None, "cursor"),
    ("GET", f"{LIST}?where=colour=red", None, "no column 'colour'"),
    ("GET", f"{LIST}?limit=5", None, "limit"),
    ("POST", "/v1/recommendations", {"user": 1, "history": [101]}, "not both"),
    ("POST", "/v1/recommendations", {"history": [101] * 10_001}, "at most 10000"),
    ("POST", "/v1/events", {"events": [EVENT] * 1001}, "at most 1000"),
    ("POST", "/v1/events", {"events": [EVENT | {"ratng": 1}]}, "events.0.ratng"),
    ("POST", "/v1/events", {"events": [EVENT | {"rating": 50}]}, "off the model's scale"),
    ("POST", "/v1/events", {"events": [EVENT | {"rating": float("nan")}]}, "events.0.rating"),
    *(("POST", "/v1/events", {"events": [EVENT | {"user": odd}]}, "an id") for odd in (" ", "\0", "\ud800", True, [1])),
    ("PUT", "/v1/items/1", {"title": {"en": "x"}}, "title: a fact is"),
    ("PUT", "/v1/items/1", {"item": 2}, "names the item 2"),
    ("PUT", "/v1/items/1", {f"column {n}": 1 for n in range(199)}, "until the catalogue has 200"),
]


def test_mistakes_get_a_4xx_with_the_cause(client):
    as_json = {"content-type": "application/json"}
    for method, path, body, cause in REFUSED:
        response = client.request(method, path, content=json.dumps(body), headers=as_json)
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text
    large = b" " * (MAX_BODY + 1)
    for body in large, iter([large]):
        response = client.post("/v1/events", content=body, headers=as_json)
        assert (response.status_code, "2,097,152 bytes" in response.text) == (413, True)
    assert client.post("/v1/events", content=json.dumps({"events": [EVENT]})).status_code == 415
    assert "not JSON" in client.post("/v1/events", content="{", headers=as_json).text
    assert client.post("/v1/events", content="[" * 100_000, headers=as_json).status_code < 500
    assert client.service.store.latest_once() == 0


def test_metrics_count_by_route_and_name_nobody(client):
    def total(name, **labels):
        families = text_string_to_metric_families(client.get("/metrics").text)
        samples = [one for family in families for one in family.samples if one.name == name]
        return sum(one.value for one in samples if labels.items() <= one.labels.items())

    route = {"route": "/v1/users/{user}/recommendations"}
    counted = [("recblend_requests_total", route | {"status": status}) for status in ("200", "422")]
    counted += [("recblend_changes_total", {"kind": "event"})]
    before = [total(name, **labels) for name, labels in counted]
    for k in 0, 1, 2:
        client.get(f"/v1/users/somebody/recommendations?k={k}")
    ok(post(client, EVENT, EVENT, EVENT))
    assert [total(name, **labels) - was for (name, labels), was in zip(counted, before, strict=True)] == [2, 1, 3]
    assert "somebody" not in client.get("/metrics").text


def test_schemathesis_finds_no_5xx(client):
    import schemathesis

    def check(case):
        body = {} if case.body is schemathesis.core.NOT_SET else {"content": json.dumps(case.body)}
        headers = {"content-type": "application/json"}
        response = client.request(case.method, case.formatted_path, params=case.query, headers=headers, **body)
        assert response.status_code < 500

    quick = settings(max_examples=12, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
    for operation in schemathesis.openapi.from_dict(ok(client.get("/openapi.json"))).get_all_operations():
        settings(quick, suppress_health_check=list(HealthCheck))(given(operation.ok().as_strategy())(check))()
