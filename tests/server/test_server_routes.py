"""The routes give what `Learner` gives, and keep to their OpenAPI description."""

import csv
import io
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from gram_mlx import Files, Learner
from gram_mlx._server.schemas import Predict
from gram_mlx._server.service import Service
from gram_mlx._server.turns import Predictors


def table(server, name):
    return list(csv.DictReader(io.StringIO(server.get(name).content.decode("utf-8-sig"))))


def label_all(server, n):
    """Label what is suggested, by each text's first word."""
    cards = server("/pool/suggest", n=n)["examples"]
    labels = [card["example"].split()[0] for card in cards]
    server.answer([card["id"] for card in cards], labels)
    return cards


def test_the_routes_mirror_the_learner(serve, blobs):
    server, learner = serve(), Learner(n_components=256)
    assert server("/info")["examples"] == 0
    assert server("/learn", **blobs)["new_classes"] == learner.learn(**blobs).new_classes
    for method, arguments in [
        ("correct", {"ids": ["r0", "r1"], "labels": ["b", "d"]}),
        ("forget", {"ids": ["r2"], "dry_run": True}),
        ("forget", {"ids": ["r3"]}),
        ("forget", {"examples": blobs["examples"][4:5]}),
        ("relabel", {"mapping": {"d": "c"}}),
    ]:
        ours, theirs = server(f"/{method}", **arguments), getattr(learner, method)(**arguments)
        assert ours["examples"] == theirs.examples
        assert (ours["moved"], ours["removed"]) == (theirs.moved, theirs.removed)
    assert server("/info")["counts"] == learner.info().counts
    assert Learner.load("m.gram").digest() == learner.digest()

    learner, X = server.model.learner, blobs["examples"]
    found = server("/predict", examples=X)["predictions"]
    assert [each["label"] for each in found] == learner.predict(X)
    assert [each["probability"] for each in found] == pytest.approx(learner.predict_proba(X).max(1))
    evidence = server("/explain", example=X[20], top=3)["evidence"]
    expected = learner.explain(X[20], top=3).evidence
    assert [(v["id"], v["vote"]) for v in evidence] == [(v.id, v.vote) for v in expected]


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("/predict", {"examples": [[1.0, 2.0]]}, "40"),
        ("/predict", {"examples": [[1.0], [None]]}, "examples[1]"),
        ("/predict", {"examples": []}, "at least 1"),
        ("/predict", {"example": [1.0]}, "examples: Field required"),
        ("/predict", {"examples": ["a text"]}, "text"),
        ("/learn", {"examples": [[1.0] * 40], "labels": ["a", "b"]}, "label"),
        ("/learn", {"examples": [[1.0] * 40], "labels": [None]}, "labels[0]"),
        ("/correct", {"ids": ["absent"], "labels": ["a"]}, "absent"),
        ("/forget", {"dry_run": False}, "what to forget"),
        ("/explain", {"top": 3}, "`example` or `id`"),
        ("/learn", {"examples": [[1.0] * 40], "labels": [" "]}, "blank"),
        ("/relabel", {"mapping": {"a": " "}}, "blank"),
        ("/rename", {"old": "a", "new": "  "}, "blank"),
    ],
)
def test_a_bad_request_names_the_cause_and_changes_nothing(serve, blobs, route, body, cause):
    server = serve()
    server("/learn", **blobs)
    before = server("/info")
    assert cause in server.error(route, **body)
    assert server("/info") == before


def test_vectors_that_arrive_together_each_get_their_own_answer(serve, blobs):
    server, sizes, go = serve(), [], threading.Event()
    server("/learn", **blobs)
    service = Service(server.model, server.pool)

    def predict(body):
        assert go.wait(30)
        sizes.append(len(body.examples))
        return service.predict(body)

    predictors = Predictors(predict)
    for extra in ([], [[1.0]]):
        go.clear()
        futures = [predictors.submit(Predict(examples=[x])) for x in blobs["examples"] + extra]
        go.set()
        found = [future.result(30).predictions[0] for future in futures[:30]]
        assert [(each.id, each.label) for each in found] == [("0", y) for y in blobs["labels"]]
        assert extra or len(sizes) <= 2
    assert isinstance(futures[30].exception(30), ValueError)


def test_bodies_that_are_not_sound_json(serve, blobs):
    server = serve()
    server("/learn", **blobs)
    json = {"Content-Type": "application/json"}
    for content, headers, status in [
        ("{", json, 400),
        ("[]", json, 400),
        ('{"examples": [[1]]}', {"Content-Type": "text/plain"}, 400),
        ('{"examples": [[NaN]]}', json, 422),
        ('{"examples": ["\\ud800"]}', json, 422),
    ]:
        assert server.post("/predict", content=content, headers=headers).status_code == status


def test_the_routes_keep_to_their_description(serve, texts, words):
    schemathesis = pytest.importorskip("schemathesis")
    from hypothesis import given
    from schemathesis.specs.openapi import checks

    server = serve("pool.csv", encoder=words)
    label_all(server, 20)
    schema = schemathesis.openapi.from_dict(server("/openapi.json"))
    schema.app = server.app
    wanted = [
        schemathesis.checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    statuses = set()
    for operation in (result.ok() for result in schema.get_all_operations()):

        @given(operation.as_strategy())
        @settings(max_examples=12)
        def check(case):
            headers = {"Host": "localhost", "Authorization": server.headers["Authorization"]}
            statuses.add(case.call_and_validate(headers=headers, checks=wanted).status_code)

        check()
    assert {200, 422} <= statuses <= {200, 400, 409, 422}


def test_from_an_unlabelled_pool_to_a_model_and_its_downloads(serve, texts, words):
    before = Path("pool.csv").read_bytes()
    server = serve("pool.csv", encoder=words)
    first = label_all(server, 9)
    assert {card["guess"] for card in first} == {None}
    second = label_all(server, 12)
    assert [card["guess"] for card in second] == [card["example"].split()[0] for card in second]
    assert len(server.labels()) == 21
    assert server("/info")["pool"]["unlabelled"] == 24

    found = server("/pool/find", like=["a wing and a nest"], n=3)["examples"]
    assert [(card["example"][:4], card["label"]) for card in found] == [("bird", None)] * 3
    assert found[0]["score"] >= found[2]["score"] > 0
    rows = table(server, "/predictions.csv")
    assert [(row["text"], row["prediction"]) for row in rows] == [(t, t.split()[0]) for t in texts]
    Path("labels.csv").write_bytes(server.get("/labels.csv").content)
    again = Learner(words, n_components=256)
    again.learn("labels.csv")
    assert again.digest() == Learner.load("m.gram", words).digest()
    assert Path("pool.csv").read_bytes() == before


def test_the_audit_finds_a_wrong_label_and_counts_only_the_random_picks(serve, texts, words):
    server = serve("pool.csv", encoder=words)
    label_all(server, 10)
    card = label_all(server, 25)[0]
    server("/correct", ids=[card["id"]], labels=["bird" if card["guess"] != "bird" else "tool"])
    audit = server("/audit")
    worst = audit["examples"][0]
    assert (worst["id"], worst["likelier"]) == (card["id"], card["guess"])
    low, high = audit["estimate"]["interval"]
    assert low <= audit["estimate"]["value"] <= high
    server.stop()
    assert 0 < Learner.load("m.gram", words).audit().counted.sum() < 35


def test_labelling_starts_while_the_pool_is_encoded(serve, words):
    Path("pool.csv").write_text("text\n" + "".join(f"say number{n}\n" for n in range(500)))
    encode = words.encode

    def once(items):
        vectors = encode(items)
        words.encode = encode
        words.go.clear()
        return vectors

    words.encode = once
    server = serve("pool.csv", encoder=words, wait=False)
    try:
        for _ in range(3000):
            if (progress := server("/info")["pool"])["done"]:
                break
        assert progress["busy"]
        assert 0 < progress["done"] < progress["size"] == 500
        label_all(server, 3)
        assert "are encoded" in server.error("/predictions.csv")
    finally:
        words.go.set()


def test_examples_are_known_by_content_when_the_pool_has_been_sorted(serve, texts, words):
    server = serve("pool.csv", encoder=words)
    labelled = {card["id"]: card["example"] for card in label_all(server, 20)}
    server.stop()
    Path("pool.csv").write_text("\n".join(["text", *sorted(texts), texts[0]]) + "\n")
    server = serve("pool.csv", encoder=words)
    assert {card["id"]: card["example"] for card in server("/examples")["examples"]} == labelled
    rest = [card["example"] for card in label_all(server, 100)]
    assert sorted([*rest, *labelled.values()]) == sorted([*texts, texts[0]])
    assert len(server.labels()) == 46
    assert server("/info")["pool"]["unlabelled"] == 0
    assert len(table(server, "/predictions.csv")) == 46


def test_an_id_of_digits_may_be_given_as_a_number(serve, words):
    Path("pool.csv").write_text("id,text\n7,ripe fruit\n8,steel tool\n")
    found = serve("pool.csv", encoder=words)("/pool/suggest", exclude=[7])["examples"]
    assert [card["id"] for card in found] == ["8"]


def test_a_damaged_picture_does_not_stop_the_pool(serve, photos):
    Path("photos/broken.png").write_bytes(b"not a picture")
    server = serve("photos", encoder=photos)
    assert len(server("/pool/suggest", n=50)["examples"]) == 12
    assert [name for name, _ in server("/info")["pool"]["reasons"]] == ["photos/broken.png"]


def test_a_formula_stays_text_in_a_download(serve, words):
    server = serve(encoder=words, keep_inputs=True)
    server("/learn", examples=["=1+1"], labels=["@x"], ids=["-id"])
    assert table(server, "/labels.csv") == [{"id": "'-id", "text": "'=1+1", "label": "'@x"}]


@pytest.fixture
def incomes(serve):
    """pool.csv, with 90 rows. Gives a function that labels some by their income."""
    random = np.random.default_rng(0)
    rows = [(random.choice(["north", "south"]), random.integers(1000, 9000)) for _ in range(90)]
    Path("pool.csv").write_text("region,income\n" + "".join(f"{a},{b}\n" for a, b in rows))

    def label(server, n):
        cards = server("/pool/suggest", n=n)["examples"]
        labels = ["high" if float(card["example"]["income"]) > 5000 else "low" for card in cards]
        server.answer([card["id"] for card in cards], labels)
        return {card["id"]: card["example"] for card in cards}

    return label


def test_the_columns_are_fitted_again_as_rows_are_labelled_also_after_a_restart(serve, incomes):
    for sizes in ([1], [1, 3, 10, 20]):
        server = serve("pool.csv")
        for n in sizes:
            incomes(server, n)
        server.kill()
    server = serve("pool.csv")
    assert server("/info")["columns"].keys() == {"region", "income"}
    asked = [{"region": "north", "income": 1500}, {"region": "west", "income": "8500"}]
    found = server("/predict", examples=asked)["predictions"]
    assert [each["label"] for each in found] == ["low", "high"]
    assert server("/info")["pool"]["unlabelled"] == 90 - 35


def test_columns_that_the_server_has_not_fitted_stay(serve, incomes):
    first = serve("pool.csv", path="first.gram")
    incomes(first, 20)
    first.stop()
    alike = Learner(like="first.gram", keep_inputs=True)
    alike.learn([{"region": "north", "income": 10}, {"region": "south", "income": 20}], ["a", "b"])
    alike.save("m.gram")
    server = serve("pool.csv")
    for n in (2, 4):
        incomes(server, n)
    assert Learner.load("first.gram").merge("m.gram").examples > 20


def test_rows_that_were_learned_are_found_in_a_sorted_table(serve):
    rows = [f"{('north', 'south')[n % 2]},{1000 + n},{'ab'[n % 2]}" for n in range(40)]
    Path("pool.csv").write_text("\n".join(["region,income,label", *rows[:30]]))
    with Learner.open("m.gram", n_components=256) as learner:
        learner.learn(Files("pool.csv", all_columns=True))
    Path("pool.csv").write_text("\n".join(["region,income,label", *rows[::-1]]))
    server = serve("pool.csv")
    assert server("/info")["pool"]["unlabelled"] == 10
    shown = [(each["example"]["region"], each["label"]) for each in server("/examples")["examples"]]
    assert sorted(shown) == [("north", "a")] * 15 + [("south", "b")] * 15


def test_people_get_their_own_table_back(serve, texts, words):
    rows = [f"T-{n},{text},={n}+1,x" for n, text in enumerate(texts)]
    Path("pool.csv").write_text("\n".join(["ticket,body,note,prediction", *rows, "T-,,,"]))
    reading = {"id_column": "ticket", "text_column": "body"}
    server = serve("pool.csv", encoder=words, reading=reading)
    server.answer([f"T-{n}" for n in range(9)], [text.split()[0] for text in texts[:9]])
    found = table(server, "/predictions.csv")
    assert list(found[0])[:6] == [
        "ticket",
        "body",
        "note",
        "prediction",
        "answer",
        "served_prediction",
    ]
    assert [row["ticket"] for row in found] == [*(f"T-{n}" for n in range(45)), "T-"]
    assert [row["answer"] for row in found[7:10]] == ["tool", "bird", ""]
    assert [row["served_prediction"] for row in found[43:]] == ["tool", "bird", ""]
    last = {"id": "T-8", "ticket": "T-8", "body": texts[8], "note": "'=8+1", "prediction": "x"}
    assert table(server, "/labels.csv")[-1] == last | {"label": "bird"}
    Path("pool.csv").write_text("\n".join(["ticket,body,note,prediction", *rows[::-1]]))
    server.error("/predictions.csv")


@pytest.mark.parametrize("kind", ["texts", "rows", "vectors"])
def test_equal_rows_each_count_and_are_found_again(serve, words, kind):
    pool, given = "pool.csv", {"encoder": words} if kind == "texts" else {}
    rows = ["a,b", *(f"{n % 3}.5,{n % 3 * 7}.25" for n in range(9))]
    Path(pool).write_text("\n".join(["text", *["ripe", "steel", "nest"] * 3] if given else rows))
    if kind == "vectors":
        np.save(pool := "pool.npy", np.tile(np.eye(3, 40), (3, 1)))
    for held in (4, 8, 9):
        server = serve(pool, **given)
        cards = server("/pool/suggest", n=4)["examples"]
        server.answer([card["id"] for card in cards], ["a", "b", "a", "b"][: len(cards)])
        assert (server("/info")["examples"], server("/info")["pool"]["unlabelled"]) == (
            held,
            9 - held,
        )
        server.kill()


def test_an_example_keeps_the_id_that_the_model_has_for_it(serve, texts, words):
    with Learner.open("m.gram", encoder=words, n_components=256) as learner:
        learner.learn(texts[:3], ["fruit", "tool", "bird"], ids=["old.csv:2", "mine", None])
    server = serve("pool.csv", encoder=words)
    before = server.labels()
    server.answer(before, [None] * 3)
    server.answer(before, list(before.values()))
    assert server.labels() == before
    server("/learn", examples=[texts[2], texts[3]], labels=["bird", "fruit"], ids=["x", "y"])
    assert server.labels().keys() == {*server.pool.ids[:2], "x", "y"}
    assert server("/info")["pool"]["unlabelled"] == 41


def test_an_answer_about_what_has_changed_is_refused_whole(serve, texts, words):
    server = serve("pool.csv", encoder=words)
    one, two, three = server.pool.ids[:3]
    server.answer([one, two], ["fruit", "tool"])
    server("/relabel", mapping={"tool": "fruit"})
    keys = {card["id"]: card["key"] for card in server("/cards", ids=[one, two, three])["examples"]}
    sound = {"id": one, "key": keys[one], "was": "fruit", "label": None}
    for stale in [
        {"id": two, "key": keys[two], "was": "tool", "label": "fruit"},
        {"id": two, "key": keys[two], "was": None, "label": "fruit"},
        {"id": three, "key": keys[three], "was": None, "label": "tool"},
        {"id": three, "key": keys[two], "was": None, "label": "fruit"},
        {"id": "absent", "key": None, "was": None, "label": "fruit"},
    ]:
        server.error("/answer", 409, answers=[sound, stale])
    assert server.labels() == {one: "fruit", two: "fruit"}


def test_a_model_that_keeps_no_examples_can_be_labelled_and_undone(serve, texts, words):
    server = serve("pool.csv", encoder=words, keep_examples=False, tune=False)
    ids = server.pool.ids[:3]
    server.answer(ids, ["fruit", "tool", "tool"])
    server.answer(ids[1:], [None, "bird"])
    info = server("/info")
    assert (info["counts"], info["pool"]["unlabelled"]) == ({"fruit": 1, "bird": 1}, 43)


def test_learned_pictures_show_without_the_pool_while_they_are_unchanged(serve, photos):
    with Learner.open("m.gram", encoder=photos, n_components=256) as learner:
        learner.learn([Path("photos/r0.png"), Path("photos/g1.png")], ["red", "green"])
    server = serve(encoder=photos)
    assert [each["media"] for each in server("/examples")["examples"]] == ["picture"] * 2
    assert server.get("/media?id=photos/r0.png").content.startswith(b"\xff\xd8")
    Path("photos/b2.png").replace("photos/r0.png")
    server.error("/media?id=photos/r0.png")


def test_examples_are_listed_by_key_while_others_go(serve, blobs):
    server, seen = serve(), [""]
    server("/learn", **blobs)
    while part := server(f"/examples?limit=7&after={seen[-1]}")["examples"]:
        seen += [each["id"] for each in part]
        server("/forget", ids=[seen[-1]])
    assert seen[1:] == sorted(blobs["ids"])
    for route in ("/examples", "/audit"):  # Were it passed over, a client would never end.
        assert "offset" in server.error(f"{route}?offset=7")
