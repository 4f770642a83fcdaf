"""Tables of mixed columns, through `Learner`."""

import json
import pickle
import zlib

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

from gram_mlx import Files, Learner

pytestmark = pytest.mark.filterwarnings("ignore::gram_mlx.InputWarning")


def tickets(rows=90, seed=0):
    """The label depends on the amount and the channel, and on nothing else."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "TicketId": random.permutation(rows) + 1000 * seed,
            "amount": random.lognormal(3, 1, rows).round(2),
            "channel": random.choice(["web", "phone", "shop"], rows),
            "items": np.where(random.random(rows) < 0.2, np.nan, random.integers(1, 6, rows)),
            "member": random.random(rows) < 0.5,
            "opened": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(9000, size=rows), "h"),
        }
    )
    is_urgent = (frame["amount"] > 20) != (frame["channel"] == "shop")
    return frame.assign(label=np.where(is_urgent, "urgent", "later"))


def learned(*given, **settings):
    learner = Learner(**{"n_components": 128} | settings)
    learner.learn(*given)
    return learner


def saved(frame, name="t.csv", **options):
    frame.to_csv(name, **{"index": False} | options)
    return name


class Words:
    """A text encoder that counts words."""

    tag = "word-counts"

    def __init__(self):
        self.seen = []

    def encode(self, texts):
        self.seen += texts
        places = [[zlib.crc32(word.encode()) % 40 for word in text.split()] for text in texts]
        return np.array([np.bincount(row or [0], minlength=40) for row in places], float)


def letters(rows=60):
    frame = tickets(rows)[["amount", "channel", "label"]]
    bodies = [f"this is letter {at} and it is {label}" for at, label in enumerate(frame["label"])]
    return frame.assign(subject=[f"about my order {at % 7}" for at in range(rows)], body=bodies)


def test_an_interaction_of_a_number_and_a_category_is_learned_and_weighed():
    learner, test = learned(tickets(300), n_components=500), tickets(200, seed=1)
    assert learner.evaluate(test).accuracy > 0.93
    columns = learner.info().columns
    assert {name: column["role"] for name, column in columns.items()} == {
        "amount": "number",
        "channel": "category",
        "items": "number",
        "member": "boolean",
        "opened": "date",
    }
    assert columns["amount"]["weight"] + columns["channel"]["weight"] > 0.9


def test_the_weights_do_not_fit_the_noise_of_a_small_table():
    patients, behind = load_diabetes(as_frame=True).frame, []
    for seed in range(4):
        train = patients.sample(150, random_state=seed)
        test = patients.drop(train.index)
        learner = learned(Files(train, all_columns=True), task="numbers", n_components=1000)
        linear = RidgeCV(np.logspace(-3, 3)).fit(train.drop(columns="target"), train["target"])
        truth = test.pop("target")
        behind.append(
            r2_score(truth, linear.predict(test)) - r2_score(truth, learner.predict(test))
        )
    assert np.mean(behind) < 0.02


def test_numbers_and_tags_are_learned():
    def price(frame):
        return frame["amount"].clip(upper=50) + 30 * (frame["opened"].dt.hour > 11)

    def tags(frame):
        return [
            [channel] + ["big"] * (amount > 20)
            for channel, amount in zip(frame["channel"], frame["amount"], strict=True)
        ]

    train, test = (frame.drop(columns="label") for frame in (tickets(200), tickets(100, seed=1)))
    regressor = learned(train.assign(price=price(train)), "price", task="numbers", n_components=400)
    assert np.corrcoef(regressor.predict(test), price(test))[0, 1] > 0.95
    tagger = learned(train, tags(train), task="tags", n_components=400)
    pairs = zip(tagger.predict(test), tags(test), strict=True)
    assert np.mean([set(found) == set(right) for found, right in pairs]) > 0.9


def test_the_order_of_rows_and_columns_changes_nothing(monkeypatch):
    monkeypatch.setattr("gram_mlx._data.embedding.embedder.SAMPLE_ROWS", 100)
    frame = tickets(260).sort_values("TicketId")
    shuffled = frame.sample(frac=1, random_state=0)[frame.columns[::-1]]
    assert learned(frame).digest() == learned(shuffled).digest()
    halves = Files(saved(shuffled[:120], "a.csv"), saved(frame.loc[shuffled.index[120:]], "b.csv"))
    assert learned(halves).digest() == learned(frame).digest()


def test_a_table_is_the_same_in_any_file_or_frame():
    polars, pyarrow = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    frame = tickets()
    frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True, date_format="iso")
    features = frame.drop(columns="label")
    forms = [
        [saved(frame)],
        [saved(frame, "de.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M", na_rep="NA")],
        [saved(frame, "us.csv", date_format="%m/%d/%Y %I:%M %p", index=True)],
        ["t.parquet"],
        ["t.jsonl"],
        [frame.convert_dtypes().astype({"channel": "category"})],
        [frame.rename(columns={"label": "due"}), "due"],
        [features, frame["label"].tolist()],
        [frame.rename(columns={"label": "due"}), frame["label"].rename("due")],
        [features.to_dict("records"), frame["label"]],
        [polars.from_pandas(frame)],
        [polars.from_pandas(frame).lazy()],
        [pyarrow.Table.from_pandas(frame)],
    ]
    expected = learned(frame).digest()
    assert [learned(*form).digest() == expected for form in forms] == [True] * len(forms)


def test_frames_of_numbers_or_of_one_text_are_read_as_their_files_are():
    polars = pytest.importorskip("polars")
    numbers = tickets()[["amount", "TicketId", "label"]].set_axis(["w", "h", "label"], axis=1)
    numbers["h"] %= 7
    expected = learned(saved(numbers))
    assert expected.info().kind == "rows"
    assert learned(numbers).digest() == expected.digest()
    assert (
        learned(polars.from_pandas(numbers[["w", "h"]]), numbers["label"]).digest()
        == expected.digest()
    )
    assert expected.predict(numbers[["h", "w"]].to_dict("records")) == expected.predict(numbers)

    texts = letters().rename(columns={"body": "text"})
    model = learned(polars.from_pandas(texts), encoder=Words())
    assert model.digest() == learned(texts["text"], texts["label"], encoder=Words()).digest()
    assert model.predict(pd.DataFrame({"text": ["hello", None]})) == model.predict(["hello", ""])


def test_merging_and_forgetting_are_exact_with_new_categories():
    first, second = tickets(), tickets(40, seed=1).assign(channel=["fax", "post"] * 20)
    one = learned(first)
    alone, other = one.digest(), Learner(like=one)
    other.learn(second)
    both = pickle.loads(pickle.dumps(one))
    both.learn(second[::-1])
    one.merge(other)
    assert one.digest() == both.digest()
    assert one.learn(second).already_known == 40
    assert one.forget(second.drop(columns="label")).removed == 40
    assert one.digest() == alone
    with pytest.raises(ValueError, match="other scales and weights"):
        one.merge(learned(second))


def test_a_model_that_keeps_no_examples_forgets_rows():
    learner = learned(tickets(), keep_examples=False)
    before = learner.digest()
    learner.learn(tickets(10, seed=1))
    learner.forget(tickets(10, seed=1))
    assert learner.digest() == before


def test_a_new_category_is_told_from_the_others():
    learner = learned(tickets(), n_components=400)
    new = tickets(80, seed=1).assign(channel=["fax", "post"] * 40, label=["paper", "stamp"] * 40)
    learner.learn(new[:60])
    assert learner.evaluate(new[60:]).accuracy > 0.9


def test_sync_gives_the_fresh_model_even_if_a_role_changes():
    frame = tickets()
    learner = learned(frame[:30].assign(items=np.nan))
    assert learner.info().columns["items"]["role"] == "category"
    before = learner.digest()
    assert learner.sync(frame, dry_run=True).rescaled
    assert learner.digest() == before
    learner.sync(frame, confirm=True)
    assert learner.digest() == learned(frame).digest()
    again = learner.sync(frame[::-1])
    assert (again.rescaled, again.already_known) == (False, 90)
    assert learner.sync(frame[10:]).removed == 10
    learner.sync(Files(frame, ignore_columns=["opened"], roles={"items": "category"}), confirm=True)
    assert (
        learner.digest()
        == learned(Files(frame.drop(columns="opened"), roles={"items": "category"})).digest()
    )


def test_sync_with_like_takes_the_other_models_weights():
    other = learned(tickets(seed=1))
    learned(tickets()).save("m.gram")
    learner = Learner.load("m.gram", like=other)
    with pytest.raises(ValueError, match="`sync` with `like`"):
        learner.learn(tickets(seed=2))
    learner.sync(tickets())
    assert learner.merge(other).examples == 180


def test_rows_learned_one_by_one_are_rebuilt_into_the_model_of_all():
    frame = tickets(60)
    rows = frame.drop(columns="label").to_dict("records")
    rows[0] |= {"items": None, "opened": None}
    learner = Learner(n_components=128, keep_inputs=True)
    for row, label in zip(rows[:5], frame["label"], strict=False):
        learner.learn([row], [label])
    learner.rebuild()
    learner.learn(rows[5:], frame["label"][5:])
    learner.save("m.gram")
    learner = Learner.load("m.gram")
    learner.rebuild()
    assert learner.digest() == learned(rows, frame["label"]).digest()
    assert learner.predict([{name: str(cell) for name, cell in rows[3].items()}]) == [
        frame["label"][3]
    ]


def test_rebuild_without_inputs_keeps_the_columns():
    learner = learned(tickets())
    learner.rebuild(n_components=200, gamma=0.25)
    assert learner.digest() == learned(tickets(), n_components=200, gamma=0.25).digest()


def test_the_model_remembers_how_its_columns_were_named():
    frame = tickets().rename(columns={"label": "due", "channel": "category"})
    learned(
        Files(saved(frame), label_columns="due", id_column="TicketId", ignore_columns="items")
    ).save("m.gram")
    learner = Learner.load("m.gram")
    more = tickets(20, seed=1).rename(columns={"label": "Due", "channel": "CATEGORY"})
    assert learner.learn(saved(more)).added == 20
    assert learner.forget(ids=[1003]).removed == 1
    with pytest.raises(ValueError, match="lacks the model's column 'amount'"):
        learner.predict(more.drop(columns="amount"))
    with pytest.raises(ValueError, match="lacks the model's labels, 'due'"):
        learner.learn(more.drop(columns="Due"))
    with pytest.raises(ValueError, match="'items' cannot be added"):
        learner.learn(Files(more, use_columns="items"))
    with pytest.raises(ValueError, match="takes whole rows"):
        learner.predict(["a text"])


def test_a_table_with_no_header_is_matched_by_place():
    frame = tickets()[["label", "amount", "channel"]]
    learner = learned(Files(saved(frame, header=False), label_columns="1"))
    expected = learner.predict("t.csv")
    assert np.mean(expected == frame["label"]) > 0.9
    assert learner.predict(saved(frame.drop(columns="label"), "u.csv", header=False)) == expected
    assert learner.predict(pd.read_csv("t.csv", header=None)) == expected
    assert learner.predict(
        [
            each.example
            for each in learner.suggest(saved(tickets(5, 1)[frame.columns], "p.csv", header=False))
        ]
    )


def test_a_text_model_remembers_its_column():
    frame = letters().rename(columns={"label": "due"})
    learner = learned(Files(frame, text_column="body", label_columns="due"), encoder=Words())
    assert learner.info().columns == {"body": {"role": "text", "weight": None}}
    assert learner.evaluate(saved(frame)).accuracy == 1
    assert learner.predict(frame[["body"]].rename(columns={"body": "text"})) == list(frame["due"])
    with pytest.raises(ValueError, match="lacks the model's column 'body'"):
        learner.predict(frame.drop(columns="body"))
    with pytest.raises(ValueError, match="did not learn whole rows"):
        learner.learn(Files(frame, text_column=["subject", "body"]))
    assert learner.merge(learned(["more"], ["later"], encoder=Words())).added == 1


@pytest.mark.parametrize(
    ("reading", "roles"),
    [
        ({"text_column": ["subject", "body"]}, {"subject": "text", "body": "text"}),
        ({"text_column": "body", "use_columns": "amount"}, {"amount": "number", "body": "text"}),
        ({}, {"amount": "number", "channel": "category", "subject": "text", "body": "text"}),
    ],
)
def test_texts_beside_other_columns_are_encoded_once(reading, roles):
    encoder, frame = Words(), letters()
    learner = learned(Files(frame, **reading), encoder=encoder, cache=False)
    assert {name: column["role"] for name, column in learner.info().columns.items()} == roles
    assert len(encoder.seen) == len(set(encoder.seen))
    assert learner.predict(frame.assign(subject=None)) == list(frame["label"])


def test_a_forgotten_rows_texts_leave_the_cache():
    encoder, frame = Words(), letters()
    learner = learned(frame, encoder=encoder)
    learner.forget(frame[:2])
    learner.save("m.gram")
    encoder.seen.clear()
    learned(frame, encoder=encoder)
    assert sorted(encoder.seen) == sorted([*frame["subject"][:2], *frame["body"][:2]])


def test_the_file_holds_no_category_as_text():
    learned(tickets()).save("m.gram")
    with open("m.gram", "rb") as file:
        content = file.read()
    assert b"channel" in content
    assert b"phone" not in content


def test_examples_are_shown_as_cells_and_results_make_a_frame():
    learner, pool = learned(tickets(), keep_inputs=True), tickets(9, seed=1).drop(columns="label")
    suggestions = learner.suggest(pool, n=3)
    for each in suggestions:
        assert each.example["channel"] == pool["channel"][int(each.id)]
        assert json.loads(json.dumps(each.example)) == each.example
    assert learner.learn(suggestions, ["later"] * 3).added == 3
    assert learner.examples()[-1].example in [each.example for each in suggestions]
    results = pd.DataFrame(learner.predictions(pool, ids="TicketId"))
    assert results["id"].tolist() == pool["TicketId"].astype(str).tolist()
    assert results["label"].tolist() == learner.predict(pool)


def test_extreme_cells_give_finite_scores():
    frame = tickets()
    frame.loc[:1, "amount"] = [1e308, -1e308]
    learner = learned(frame)
    odd = [
        {"amount": 5e-324, "channel": "?", "items": -1e308, "member": None, "opened": "9999-12-31"}
    ]
    assert np.isfinite(learner.predict_proba(odd)).all()
