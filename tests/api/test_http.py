import json
import shutil

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

import dist_dignn
from dist_dignn.api.current import CurrentModel
from dist_dignn.api.http import MAX_BODY_BYTES, make_app
from tests.support.fraud import bank

TOKEN = "a-token-of-some-length"
NEW = {"account": "new", "age": 30, "balance": 10.5, "country": "DE"}
REQUEST = {"nodes": [NEW], "edges": [{"payer": "new", "payee": "a-1", "amount": 3, "type": "card"}]}


class Counted(list):
    def observe(self, route, status, seconds):
        self.append((route, status))

    async def exposition(self):
        return repr(self).encode()


@pytest.fixture(scope="module")
def runs():
    columns = {"source": "payer", "target": "payee", "id": "account", "label": "status", "exclude": "opened"}
    graph = dist_dignn.import_graph(*bank(200, share=0.3)[:2], edge_features=["amount", "type"], quiet=True, **columns)
    return [dist_dignn.train(graph, model="dignn", hidden=8, epochs=2, seed=seed, quiet=True).out for seed in (0, 1)]


def client_of(current, token=None):
    return TestClient(make_app(current, Counted(), token), base_url="http://localhost")


@pytest.fixture(scope="module")
def client(runs):
    return client_of(CurrentModel(runs[0], None))


def test_the_answer_is_the_scorers(client, runs):
    answer = client.post("/predict", json=REQUEST).json()
    assert answer["predictions"] == dist_dignn.load(runs[0]).online().predict(**REQUEST).to_pylist()
    assert client.get("/health").json() == {"status": "ok", "model": answer["model"]}
    assert "('/predict', 200)" in client.get("/metrics").text
    assert {"/predict", "/pairs", "/top-k"} <= set(client.get("/openapi.json").json()["paths"])


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("/predict", b"{", 422, "JSON"),
        ("/predict", b'{"nodes": 3}', 422, "nodes"),
        ("/predict", b'{"nodes": [], "file": "x"}', 422, "file"),
        ("/predict", b'{"nodes": [{"account": "nobody"}]}', 400, "'nobody'"),
        ("/predict", b'{"nodes": [{"account": "\\ud800"}]}', 400, "cannot be read"),
        ("/predict", b" " * (MAX_BODY_BYTES + 1), 413, ""),
        ("/predict", b"[" * 10**5, 400, ""),
        ("/predict", b'{"nodes": [{"account": "a-1"}], "recall": 2}', 400, '"recall is 2'),
        ("/top-k", b'{"nodes": ["a-1"], "k": 3}', 400, "--task link"),
        ("/pairs", b'{"pairs": "/etc/hostname"}', 422, "pairs"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_its_cause(route, body, status, cause, client):
    response = client.post(route, content=body, headers={"content-type": "application/json"})
    assert response.status_code == status and cause in response.text


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.just("a-1"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize("column", [*NEW, *REQUEST["edges"][0]])
@given(value=VALUES)
def test_no_value_is_an_error_of_the_server_or_changes_a_later_answer(column, value, client):
    body = {name: [row | {column: value} if column in row else row for row in rows] for name, rows in REQUEST.items()}
    before = client.post("/predict", json={"nodes": [{"account": "a-1"}]}).json()
    response = client.post("/predict", content=json.dumps(body), headers={"content-type": "application/json"})
    assert response.status_code in (200, 400)
    assert client.post("/predict", json={"nodes": [{"account": "a-1"}]}).json() == before


def test_with_a_token_only_the_health_and_the_description_are_open(runs):
    client = client_of(CurrentModel(runs[0], None), TOKEN)
    assert [client.get(route).status_code for route in ("/health", "/docs", "/metrics")] == [200, 200, 401]
    statuses = [
        client.post("/predict", json=REQUEST, headers={"authorization": f"Bearer {token}"}).status_code
        for token in ("wrong", TOKEN)
    ]
    assert statuses == [401, 200]


def test_without_a_token_another_hosts_name_is_refused(client):
    assert client.post("/predict", json=REQUEST, headers={"host": "example.org"}).status_code == 403


def test_another_address_than_loopback_needs_a_token(runs, cli):
    status, _, error = cli("serve", runs[0], "--host", "192.0.2.1")
    assert status == 1 and "DIST_DIGNN_TOKEN" in error


def test_a_new_model_is_taken_over_and_a_damaged_one_is_not(runs, tmp_path):
    link = tmp_path / "current"
    link.symlink_to(runs[0])
    client = client_of(current := CurrentModel(str(link), None))
    first = client.post("/predict", json=REQUEST).json()
    damaged = shutil.copytree(runs[1], tmp_path / "damaged")
    (damaged / "model" / "weights.safetensors").write_bytes(b"")
    answers = []
    for target in (damaged, runs[0], damaged, runs[1]):
        link.unlink()
        link.symlink_to(target)
        current.refresh(retries=target == runs[1])
        answers.append((client.get("/health").json()["status"], client.post("/predict", json=REQUEST).json() == first))
    assert answers == [("stale", True), ("ok", True), ("stale", True), ("ok", False)]
