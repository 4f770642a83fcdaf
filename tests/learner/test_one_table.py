"""There is one way to read a table, whatever holds it and however its cells are written."""

import base64
import builtins
import io
import itertools
import json
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from gram_mlx import Files, GramClassifier, InputWarning, Learner
from gram_mlx._data.tables.schema import Schema

pytestmark = pytest.mark.filterwarnings("ignore::gram_mlx.InputWarning")


class Counts:
    """Encodes a text by its words, and a picture by its colour."""

    tag = "counts"

    def __init__(self):
        self.seen = []

    def encode(self, items):
        self.seen += items
        return np.array(list(map(self._vector, items)), float)

    def _vector(self, item):
        if isinstance(item, str):
            places = [zlib.crc32(word.encode()) % 64 for word in item.split()]
            return np.bincount(places or [0], minlength=64)
        picture = Image.open(io.BytesIO(item) if isinstance(item, bytes) else item)
        return np.resize(picture.getpixel((0, 0)), 64) + 1


def learned(*examples, **options):
    learner = Learner(**{"n_components": 128, "cache": False} | options)
    learner.learn(*examples)
    return learner


def roles(learner):
    return {name: column["role"] for name, column in learner.info().columns.items()}


def written(text, name="t.csv"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def picture(colour, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8), colour).save(name)
    return Path(name)


COLUMNS = {
    "amount": lambda random, n: random.normal(50, 30, n).round(2),
    "count": lambda random, n: random.integers(-3, 4, n),
    "channel": lambda random, n: random.choice(["web", "none", "unknown", "Zürich", "a, b"], n),
    "member": lambda random, n: random.random(n) < 0.5,
    "opened": lambda random, n: pd.to_datetime(random.integers(4e5, 5e5, n), unit="h"),
    "power": lambda random, n: [f"{x / 4} kW" for x in random.integers(1, 99, n)],
    "note": lambda random, n: [f'it was "late" by {x} days' for x in random.integers(99, size=n)],
}


@settings(max_examples=10, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=1, unique=True),
    st.integers(4, 18),
    st.sampled_from([0, 0.2]),
    st.integers(0, 1000),
)
def test_every_format_gives_one_model_and_no_answer_depends_on_other_rows(names, rows, gaps, seed):
    pytest.importorskip("openpyxl")
    pytest.importorskip("pyarrow")
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({name: COLUMNS[name](random, rows) for name in names})
    is_gap = random.random(frame.shape) < gaps
    is_gap[0] = False
    frame = frame.convert_dtypes().mask(is_gap).assign(label=np.resize(["a", "b"], rows))
    frame.to_csv("t.csv", index=False)
    frame.to_json("t.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_parquet("t.parquet")
    frame.to_excel("t.xlsx", index=False)
    dicts = frame.to_dict("records")

    def learner_of(table):
        return learned(Files(table, all_columns=True), encoder=Counts(), tune=False)

    learner = learner_of(frame)
    answers = learner.predict_proba(frame)
    for table in (dicts, "t.csv", "t.jsonl", "t.parquet", "t.xlsx"):
        assert learner_of(table).digest() == learner.digest(), table
        np.testing.assert_allclose(learner.predict_proba(table), answers, atol=1e-9)
    for at, row in enumerate(dicts):
        filled = {name: cell for name, cell in row.items() if not pd.isna(cell)}
        for alone in (frame[at : at + 1], [filled if len(filled) > 1 else row]):
            np.testing.assert_allclose(learner.predict_proba(alone)[0], answers[at], atol=1e-9)


def test_a_table_of_nothing_but_strings_is_read_like_its_csv():
    rows = [f"{20 + at % 7},{at / 4},0123{at % 2},{'ab'[at > 9]}" for at in range(24)]
    frame = pd.read_csv(written("\n".join(["age,amount,zip,label", *rows])), dtype=str)
    frame.to_excel("t.xlsx", index=False)
    for table in (frame, frame.to_dict("records"), "t.xlsx"):
        learner = learned(table)
        assert roles(learner) == {"age": "number", "amount": "number", "zip": "category"}
        assert learner.digest() == learned("t.csv").digest()


def test_the_types_of_a_frame_count():
    random = np.random.default_rng(0)
    shops = random.integers(100, 120, 140)
    frame = pd.DataFrame({"shop": pd.Categorical(shops), "zip": (shops + 10_000).astype(str)})
    frame = frame.assign(size=random.random(140), label=np.where(shops % 2, "odd", "even"))
    frame.to_parquet("t.parquet")
    for table in (frame, "t.parquet"):
        assert roles(learned(table)) == {"shop": "category", "zip": "category", "size": "number"}
    for column in ("shop", "zip"):
        part = frame[[column, "size", "label"]]
        learner = learned(part[:100], n_components=600, keep_inputs=True)
        assert learner.evaluate(part[100:]).accuracy > 0.97
        learner.rebuild()
        assert roles(learner)[column] == "category"


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["0", "1"]])
def test_labels_come_back_in_the_type_of_their_column(labels):
    frame = pd.DataFrame({"w": [1.5, 9.5] * 4, "h": np.arange(8) / 3, "y": labels * 4})
    for table in (frame, frame.to_dict("records")):
        found = learned(table, "y").predict(frame[:2])
        assert list(map(repr, found)) == list(map(repr, labels))


def test_every_row_of_numbers_with_gaps_is_learned_and_answered():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(150, 20))).add_prefix("x")
    frame = frame.mask(random.random(frame.shape) < 0.08).assign(label=np.resize(["a", "b"], 150))
    frame.to_csv("t.csv", index=False)
    learner = learned("t.csv")
    assert learner.info().examples == 150
    assert len(learner.predict("t.csv")) == 150
    assert learner.predict(frame) == learner.predict(frame.to_numpy()[:, :-1].astype(float))


def test_a_wide_run_of_numbers_is_one_block():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=120)
    frame = pd.DataFrame(random.normal(size=(120, 300)) + np.eye(3)[labels].repeat(100, 1))
    frame = frame.add_prefix("p").mask(random.random(frame.shape) < 0.01).assign(label=labels)
    learner = learned(frame[:80], n_components=1000)
    assert learner.info().width == 301
    assert learner.evaluate(frame[80:]).accuracy > 0.9
    assert learned(frame[:80].iloc[::-1, ::-1], n_components=1000).digest() == learner.digest()
    assert learner.forget(frame[:5]).removed == 5


def test_a_model_of_an_estimator_takes_tables_with_gaps():
    frame = pd.DataFrame({"w": [1.0, 2, 8, 9], "h": [1.0, 3, 1, 3]})
    GramClassifier(n_components=64, scaling="standard").fit(frame, list("aabb")).save("m.gram")
    assert Learner.load("m.gram").predict(written("h,w\n,1\n2,9\n")) == ["a", "b"]


def test_none_and_unknown_are_two_categories():
    frame = pd.DataFrame({"cover": ["none", "unknown"] * 20, "age": np.arange(40) // 2 / 7})
    frame["label"] = ["a", "b"] * 20
    frame.to_csv("t.csv", index=False)
    assert learned("t.csv").evaluate(frame).accuracy == 1


@pytest.mark.parametrize(
    "spell",
    [
        "{:.2f} kW".format,
        "{:.2f}kg".format,
        "EUR {:,.2f}".format,
        "{:.2f} m²".format,
        "{:.2f} km/h".format,
        "{:.2f} °C".format,
        lambda x: str(x).replace("2", "\uff12"),
        lambda x: f"{x:.2f} €".replace(".", ","),
        lambda x: f"${x:,.2f}" if x >= 0 else f"(${-x:,.2f})",
        lambda x: f"{x:.2f} kg" if abs(x) > 100 else f"{x * 1000:.0f} g",
        lambda x: f"{x:g} day{'s' * (x != 1)}",
    ],
)
def test_amounts_however_they_are_written(spell):
    amounts = [1, -2.5, 1250.25, 17.75, 300, 42.5]
    frame = pd.DataFrame({"size": amounts, "label": list("ababab")})
    typed = frame.assign(size=list(map(spell, amounts)))
    typed.to_csv("t.csv", index=False)
    assert learned("t.csv").digest() == learned(typed).digest() == learned(frame).digest()


def test_a_later_amount_is_converted_or_refused():
    learner = learned([{"power": "1.5 kW"}, {"power": "9 kW"}, {"power": "4 kW"}], list("aba"))
    first, second = learner.vectors([{"power": "1500 W"}, {"power": 1.5}])
    assert (first == second).all()
    with pytest.raises(ValueError, match="in kW"):
        learner.predict([{"power": "3 hp"}])


def test_an_absent_key_is_a_gap_and_an_absent_column_an_error():
    rows = [{"amount": at / 2, "channel": "ab"[at % 2], "voucher": at % 3} for at in range(8)]
    learner, row = learned(rows, list("xy" * 4)), {"amount": 3, "channel": "a"}
    assert (learner.vectors([row]) == learner.vectors([row | {"voucher": None}])).all()
    for bad in (pd.DataFrame([row]), [row | {"vouchers": 1}], [{"other": 1}]):
        with pytest.raises(ValueError, match="lacks the model's column"):
            learner.predict(bad)


def test_a_text_may_be_blank_in_the_first_rows():
    learner = learned([{"comment": None, "amount": 1.5, "y": "a"}], "y", encoder=Counts())
    learner.learn([{"comment": text, "amount": 1.5} for text in ("so bad", "all good")], ["b", "c"])
    assert learner.predict([{"comment": "all good", "amount": 1.5}]) == ["c"]
    blank = Files([{"body": None, "n": 1}], roles={"body": "text"})
    assert len(Learner(Counts()).vectors(blank)) == 1


def test_embeddings_give_one_model_in_json_and_json_lines():
    X = np.random.default_rng(0).normal(size=(6, 40))
    records = [{"embedding": x, "label": y} for x, y in zip(X.tolist(), "ababab", strict=True)]
    lines = written("\n".join(map(json.dumps, records)), "t.jsonl")
    tables = (lines, written(json.dumps(records), "t.json"), records)
    assert {learned(table).digest() for table in tables} == {learned(X, list("ababab")).digest()}


def test_fields_in_single_quotes():
    rows = ["garden;'Dig in spring; sow later, it''s easy.'", 'road;"Jam" again, they say']
    rows += ["garden;Roses need sun, and water", "road;The tram is new, and runs often"]
    (found,) = Learner().preview(written("\n".join(rows)))
    assert found.classes == {"garden": 2, "road": 2}
    texts = ["Dig in spring; sow later, it's easy.", '"Jam" again, they say']
    assert [each["example"] for each in found.first[:2]] == texts


def test_the_german_news_as_published(shared_data):
    (found,) = Learner().preview(next((shared_data / "german-news").glob("*.csv")))
    assert (found.examples, len(found.classes)) == (1028, 9)


def test_a_folder_of_documents():
    texts = {"money/1.txt": "the bank\nlends", "sport/1.txt": "a late goal", "sport/2.md": "café"}
    for name, text in texts.items():
        written(text, f"articles/{name}")
    Path("articles/sport/3.txt").write_bytes(b"\0\1\2\3" * 9)
    learner = Learner(Counts(), n_components=128)
    change = learner.learn("articles")
    assert (change.added, change.skipped) == (3, 1)
    expected = learned(list(texts.values()), ["money", "sport", "sport"], encoder=Counts())
    assert learner.digest() == expected.digest()


def test_a_pool_with_no_header_and_spaces_after_its_commas():
    rows = [
        f"{20 + at * 7 % 9}, State-gov, Never married, {at % 2}, {'AB'[at % 2]}" for at in range(6)
    ]
    found = Learner().examples(written("\n".join(rows)))
    assert list(found[1].example.values()) == [27, "State-gov", "Never married", 1, "B"]


def test_a_string_in_a_dict_is_never_opened():
    rows = [{"photo": picture(x, f"{x}.png"), "size": len(x)} for x in ("red", "green")]
    learner = learned(Files(rows, all_columns=True), ["a", "b"], encoder=Counts(), keep_inputs=True)
    assert learner.predict([{"Photo": Path("red.png").read_bytes(), "size": 3}]) == ["a"]
    for cell in ("red.png", {"path": "red.png"}, {"bytes": None, "path": "red.png"}):
        with pytest.raises(ValueError, match="is no picture"):
            learner.predict([{"Photo": cell, "size": 3}])
    learner.rebuild(n_components=64)
    assert learner.predict(rows) == ["a", "b"]


def test_what_we_escaped_for_spreadsheets_is_read_back():
    learner = learned(written("text,label\n'@bob hi,'-ve\n'tis so,'+ve\n"), encoder=Counts())
    expected = learned(["@bob hi", "'tis so"], ["-ve", "+ve"], encoder=Counts())
    assert learner.digest() == expected.digest()


def test_prodigy_s_records_of_pictures():
    inline = base64.b64encode(picture("red", "red.png").read_bytes()).decode()
    images = {"a": f"data:image/png;base64,{inline}", "b": str(picture("blue", "blue.png"))}
    records = [
        {"image": image, "text": "name", "accept": [label], "answer": "accept", "_input_hash": 1}
        for label, image in images.items()
    ]
    learner = learned(written("\n".join(map(json.dumps, records)), "t.jsonl"), encoder=Counts())
    assert learner.predict([Path("red.png"), Path("blue.png")]) == ["a", "b"]


def test_doccano_s_joined_labels_and_comments():
    table = written("id,text,label,Comments\n1,lost it,a#b,\n2,so late,c#,hm\n")
    assert Learner(task="tags").preview(table)[0].classes == {"a": 1, "b": 1, "c#": 1}
    with pytest.raises(ValueError, match='task="tags"'):
        Learner().preview(table)
    lines = written("__label__a lost it __comment__not sure\n__label__b so late\n", "t.txt")
    assert [each.example for each in Learner().examples(lines)] == ["lost it", "so late"]


def test_roboflow_s_table_of_classes():
    for name in "123":
        picture("red", f"set/{name}.jpg")
    written("filename, cat, dog\n1.jpg, 1, 0\n2.jpg, 0, 1\n3.jpg, 0, 1\n", "set/_classes.csv")
    for given_ in ("set", "set/_classes.csv"):
        (found,) = Learner(Counts()).preview(given_)
        assert (found.kind, found.classes) == ("images", {"dog": 2, "cat": 1})


@pytest.mark.parametrize(
    ("labels", "classes"), [([True, 1, 2], [1, 2]), ([True, 1, "x"], ["True", "x"])]
)
def test_no_order_of_labels_changes_their_type(labels, classes):
    X, digests = np.eye(32), set()
    for order in itertools.permutations(range(3)):
        learner = Learner(n_components=32)
        for at in order:
            learner.learn(X[at : at + 1], [labels[at]])
        assert repr(learner.classes) == repr(classes)
        digests.add(learner.digest())
    assert len(digests) == 1


@pytest.mark.parametrize("labels", [[1, 2], [False, True]])
def test_renaming_a_class_and_back_changes_nothing(labels):
    learner = learned(np.eye(32)[:2], labels)
    before = learner.digest()
    learner.relabel({labels[1]: "two"})
    learner.relabel({"two": labels[1]})
    assert (repr(learner.classes), learner.digest()) == (repr(labels), before)


def test_two_texts_of_a_row_are_compared():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{x}" for x in random.integers(500, size=6)) for _ in range(400)]
    labels = np.resize(["same", "other"], 200)
    second = [f"{texts[at]} too" if at % 2 == 0 else texts[200 + at] for at in range(200)]
    frame = pd.DataFrame({"first": texts[:200], "second": second, "label": labels})
    learner = learned(frame[:120], encoder=Counts(), n_components=500)
    assert learner.evaluate(frame[120:]).accuracy > 0.95


def test_forgetting_a_row_of_many_texts_takes_only_its_vectors_from_the_cache():
    rows = [{f"t{x}": f"this is text {x} of row {at}" for x in range(17)} for at in range(4)]
    encoder = Counts()
    table = Files(rows, all_columns=True)
    learner = learned(table, list("abab"), encoder=encoder, cache=True)
    learner.forget(rows[:1])
    encoder.seen.clear()
    learned(table, list("abab"), encoder=encoder, cache=True)
    assert sorted(encoder.seen) == sorted(rows[0].values())


@pytest.mark.parametrize(
    ("ids", "expected"),
    [("7 9", ["7", "9"]), ("1 2", ["t.csv:2", "t.csv:3"]), ("7 7", ["t.csv:2", "t.csv:3"])],
)
def test_a_column_called_id_names_the_rows_if_it_can(ids, expected):
    written("id,text\n{},hi there\n{},so late\n".format(*ids.split()))
    learner = learned(["hi there", "so late"], ["a", "b"], encoder=Counts())
    assert [each.id for each in learner.predictions("t.csv")] == expected


def test_a_small_file_is_opened_once(monkeypatch):
    written("w,kind,label\n1.5,x,a\n2.5,y,b\n")
    opened, real = [], io.open
    for owner in (builtins, io, Path):  # In Python 3.10 a Path does not look `io.open` up again.
        monkeypatch.setattr(
            owner, "open", lambda *a, **k: opened.append(str(a[0])) or real(*a, **k)
        )
    learned("t.csv")
    assert opened.count("t.csv") == 1


def headerless(columns=3):
    frame = pd.DataFrame(np.random.default_rng(0).random((40, columns)).round(3))
    return frame.assign(label=(frame[0] > 0.5).astype(int)).set_axis(range(columns + 1), axis=1)


def test_a_numbered_column_of_labels_is_not_learned_from():
    frame = headerless()
    for labels in (3, frame[3], "3"):
        learner = learned(frame, labels)
        assert (list(roles(learner)), list(learner.classes)) == (["0", "1", "2"], [0, 1])
    from_another_table = frame[3].rename(0)
    assert learned(frame[[0, 1, 2]], from_another_table).info().width == 3


def test_a_table_with_no_header_is_described_by_its_width():
    for name, columns in (("t.csv", 3), ("wide.csv", 5)):
        headerless(columns).to_csv(name, header=False, index=False)
    with pytest.raises(ValueError, match="by place, from 1 to 4"):
        learned(Files("t.csv", label_columns="last"))
    with pytest.raises(ValueError, match=r"has 6 columns\. The model learned a table of 4"):
        learned(Files("t.csv", label_columns="4")).predict("wide.csv")


def test_labels_to_test_that_end_in_a_full_stop_are_pointed_out():
    X = np.random.default_rng(0).random((20, 3))
    with pytest.warns(UserWarning, match=r"'(high|low)' and '(high|low)\.' are separate"):
        learned(X, ["low", "high"] * 10).evaluate(X + 0.01, ["low.", "high."] * 10)


def test_another_table_of_the_same_width_is_not_taken_by_place():
    other = headerless()
    other.to_csv("other.csv", header=["a", "b", "c", "d"], index=False)
    other[0] = ["x", "y"] * 20
    other.to_csv("t.csv", header=False, index=False)
    learner = learned(Files("t.csv", label_columns="4"))
    with pytest.raises(ValueError, match=r"'a' of other\.csv holds measurements"):
        learner.learn("other.csv")


def test_a_wide_row_is_one_example_in_every_format():
    numbers = np.random.default_rng(0).integers(-3, 4, (300, 120)) / np.tile([1, 2], 60)
    numbers[::7, 3], numbers[::5, 4] = -np.nan, -0.0
    frame = (
        pd.DataFrame(numbers)
        .add_prefix("x")
        .astype({"x0": int, "x1": "float32", "x3": "Float64"})
        .copy()
    )
    frame = frame.assign(shop=np.resize(["p", "q", "r"], 300), label=np.resize(["a", "b"], 300))
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    learner = learned(frame, keep_inputs=True, tune=False)
    for table in ("t.csv", "t.parquet", frame.to_dict("records"), frame[frame.columns[::-1]]):
        assert learner.learn(table).already_known == 300
    kept = next(iter(learner.examples())).example
    assert list(kept) == list(frame)[:-1]
    assert repr([kept["x0"], kept["x3"], kept["x4"]]) == f"[{int(numbers[0, 0])}, None, 0]"


def test_long_ids_stay_whole_beside_a_gap():
    codes = pd.array([2**60 + 1, None, 2**60 + 2], "Int64")
    frame = pd.DataFrame({"code": codes, "size": [1.5, 2.5, 3.5], "label": list("aba")})
    frame.to_parquet("t.parquet")
    for table in (frame, "t.parquet"):
        answers = learned(frame).predictions(Files(table, carry="code"))
        assert [each.columns["code"] for each in answers] == [str(2**60 + 1), "", str(2**60 + 2)]


def test_many_infinities_do_not_make_a_category():
    frame = pd.DataFrame({"ratio": np.resize([0.5, 1.5, np.inf], 60), "label": list("ab") * 30})
    frame.to_csv("t.csv", index=False)
    for table in (frame, "t.csv"):
        with pytest.raises(ValueError, match=r"column 'ratio': .* is infinite"):
            learned(table)


def test_a_duration_is_its_seconds():
    seconds = np.random.default_rng(0).integers(10**6, size=60)
    frame = pd.DataFrame({"wait": seconds, "label": np.where(seconds > 5e5, "late", "early")})
    timed = frame.assign(wait=pd.to_timedelta(seconds, "s"))
    assert learned(timed).digest() == learned(frame).digest()


def test_a_file_s_columns_are_named_like_a_frame_s():
    frame = pd.read_csv(written("order,size,sent\nx,1.5,no\ny,2.5,yes\n"))
    ours, theirs = learned("t.csv", "sent", "order"), learned(frame, "sent", "order")
    assert [each.id for each in ours.examples()] == ["x", "y"]
    assert ours.digest() == theirs.digest()


def test_categories_in_another_spelling_are_pointed_out(recwarn):
    frame = pd.DataFrame(
        {"sex": list("MF") * 15, "age": np.arange(30) / 2, "label": list("ab") * 15}
    )
    learner = learned(frame)
    learner.predict(frame.assign(sex=["m ", "other"] * 15))
    assert not recwarn
    with pytest.warns(InputWarning, match="none of the values of 'sex'.*'male', 'female'"):
        learner.predict(frame.assign(sex=["male", "female"] * 15))


def test_rows_in_a_shape_that_we_do_not_read_are_told_what_to_give():
    frame = pd.DataFrame({"shop": ["p", "q"], "size": [1.5, 2.5]})
    learner = learned(Files(frame, all_columns=True), ["a", "b"])
    for rows in (frame.to_numpy(), frame.to_numpy().tolist(), frame.to_dict("list"), frame.iloc[0]):
        with pytest.raises(ValueError, match="a data frame"):
            learner.predict(rows)
    frame.to_json("t.json", orient="table")
    with pytest.raises(ValueError, match="orient='records'"):
        learner.predict("t.json")
    with pytest.raises(ValueError, match=r"t\.txt has no labels"):
        learned(written("the first line\nthe second line\n", "t.txt"))


def test_a_model_that_has_lost_its_classes_has_lost_their_type():
    learner = learned(np.eye(32)[:1], [True])
    learner.forget(label=True)
    learner.learn(np.eye(32)[:2], ["0", "1"])
    assert learner.classes == ["0", "1"]


@pytest.mark.parametrize("columns", [9, 17])
def test_the_short_traces_of_format_3_leave_no_forgotten_vector_in_the_cache(columns):
    roles = {f"t{x}": "text" for x in range(columns)}
    schema = Schema(roles, is_rows=True, trace_bytes=16 // columns)
    keys = [schema.key({x: f"{x} of row {at}" for x in roles}) for at in range(200)]
    alone = schema.cache_prefixes({keys[0]}, set())
    assert alone
    assert schema.cache_prefixes({keys[0]}, set(keys[1:])) == alone
