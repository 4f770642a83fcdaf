"""What a file says about its own labels: labelling tools, Hugging Face, fastText, 0/1 lists."""

import json

import pandas as pd
import pytest

from gram_mlx import GramClassifier


def lines(records):
    return "\n".join(map(json.dumps, records))


def labels_of(rows):
    return [label for _, label in rows]


def model_of(*classes):
    X = [[float(at), 1.0] for at in range(len(classes))]
    return GramClassifier(n_components=8, scaling="standard").fit(X, list(classes))._model


def annotation(flags=(), **questions):
    """A value that is a list stands for choices."""
    values = {q: {"choices": v} if isinstance(v, list) else v for q, v in questions.items()}
    result = [{"from_name": name, "value": value} for name, value in values.items()]
    return {"result": result, **dict.fromkeys(flags, True)}


def export(*tasks):
    return json.dumps(
        [
            {"id": at, "data": {"text": f"text {at}"}, "annotations": annotations}
            for at, annotations in enumerate(tasks)
        ]
    )


@pytest.mark.parametrize("named", [(), ["topic"], ["label"]])
def test_label_studio_takes_the_ground_truth_or_the_majority_and_warns_of_ties(read, named):
    a, b = annotation(topic=["a"]), annotation(topic=["b"])
    content = export(
        [a, annotation()],
        [annotation(["was_cancelled"], topic=["a"]), b],
        [a, a, b],
        [annotation(["ground_truth"], topic=["b"]), a, a],
        [a, b],
        [],
    )
    assert labels_of(read(content, "t.json", label_columns=named)) == ["a", "b", "a", "b"]
    assert "disagree about 'topic' in 1 of its examples" in read.warnings
    assert read.source.skipped.counts == {"no label": 2}


def test_each_question_of_label_studio_is_a_column(read):
    first = annotation(topic=["a, or so", "b"], mood=["glad"], stars={"rating": 4})
    span = annotation(topic={"start": 0, "end": 2, "choices": ["x"]}, mood=["sad"])
    content = export([first], [span])
    with pytest.raises(ValueError, match="several questions: 'topic', 'mood'"):
        read(content, "t.json")
    assert labels_of(read(content, "t.json", label_columns="mood")) == ["glad", "sad"]
    tags = read(content, "t.json", label_columns="topic", task="tags")
    assert tags == [("text 0", ("a, or so", "b"))]
    assert read(content, "t.json", task="numbers") == [("text 0", (4,))]


def test_a_taxonomy_gives_its_paths(read):
    content = export([annotation(kind={"taxonomy": [["Fish", "Cod"], ["Bird"]]})])
    assert labels_of(read(content, "t.json", task="tags")) == [("Bird", "Fish / Cod")]


@pytest.mark.parametrize("form", ["json", "csv", "repr.csv", "trimmed.csv", "trimmed.json"])
def test_the_flat_exports_of_label_studio(read, form):
    answers = [(1, "a"), (2, {"choices": ["b", "a"]}), (3, [{"taxonomy": [["c", "d"]]}])]
    if not form.startswith("trimmed"):
        answers += [(4, "a"), (4, "b"), (5, "b"), (5, ""), (5, "b")]
    write = {"csv": json.dumps, "trimmed.csv": json.dumps, "repr.csv": repr}.get(form)
    table = pd.DataFrame(
        {"id": task, "text": f"text {task}", "annotator": 1, "annotation_id": at, "lead_time": 2.5}
        | {"topic": write(answer) if write and not isinstance(answer, str) else answer}
        for at, (task, answer) in enumerate(answers)
    )
    table = table[["text", "topic"]] if form.startswith("trimmed") else table
    content = table.to_csv(index=False) if write else table.to_json(orient="records")
    found = labels_of(read(content, f"t.{form}", label_columns="topic", task="tags"))
    assert found == [("a",), ("a", "b"), ("c / d",), ("b",)][: 3 if "trimmed" in form else 4]
    assert ("disagree" in read.warnings) == ("trimmed" not in form)


@pytest.mark.parametrize("task", ["classes", "tags", "numbers"])
@pytest.mark.parametrize("label", [{"name": "a"}, [{"start": 0, "end": 2}], [[0, 2, "PERSON"]]])
def test_no_object_is_a_label(read, label, task):
    records = [{"text": "hi", "label": "1"}, {"text": "ho", "label": label}]
    for content, name in [(lines(records), "t.jsonl"), (pd.DataFrame(records).to_csv(), "t.csv")]:
        with pytest.raises(ValueError, match="is an object or a list of lists"):
            read(content, name, task=task)


def test_prodigy_joins_the_records_of_one_text(read):
    asked = [("both", "A", "accept"), ("one", "A", "reject"), ("none", "A", "reject")]
    asked += [("unsure", "A", "ignore"), ("both", "B", "accept"), ("one", "B", "accept")]
    asked += [("disputed", "B", "accept"), ("disputed", "B", "reject")]
    records = [{"text": t, "label": y, "answer": a, "_input_hash": len(t)} for t, y, a in asked]
    records.append({"text": "chosen", "accept": ["B"], "answer": "accept", "_input_hash": 0})
    found = read(lines(records), "t.jsonl", task="tags")
    assert found == [("both", ("A", "B")), ("one", ("B",)), ("none", ()), ("chosen", ("B",))]
    assert "disagree" in read.warnings
    with pytest.raises(ValueError, match="several labels each"):
        read(lines(records), "t.jsonl")


def test_the_empty_lists_of_doccano_are_warned_of(read):
    tags = [["a"], []]
    content = lines({"id": 1, "text": "hi", "label": label, "Comments": []} for label in tags)
    assert labels_of(read(content, "t.jsonl", task="tags")) == [("a",), ()]
    assert "1 rows of" in read.warnings
    assert labels_of(read(content, "t.jsonl", task="tags", blank_tags="skip")) == [("a",)]
    assert labels_of(read(content, "t.jsonl", task="tags", blank_tags="none")) == [("a",), ()]
    assert not read.warnings
    assert labels_of(read(content, "t.jsonl")) == ["a"]


@pytest.mark.parametrize("name", ["t.txt", "cooking.train"])
def test_fasttext_lines(read, name):
    content = '__label__a lost, "again\n\n__label__b , so late\nhi there __label__a\nno label\n'
    assert read(content, name) == [('lost, "again', "a"), ("so late", "b"), ("hi there", "a")]
    assert read("__label__b __label__a\tboth\n", name, task="tags") == [("both", ("a", "b"))]
    assert labels_of(read(content, name, like=model_of("__label__a", "x")))[1] == "__label__b"


@pytest.mark.parametrize("kind", [int, float, bool])
@pytest.mark.parametrize("width", [2, 12])
@pytest.mark.parametrize("name", ["t.jsonl", "t.csv", "t.parquet"])
def test_a_list_of_zeros_and_ones_has_a_place_for_each_tag(read, name, width, kind):
    ticked = [[0], [width - 1], [0, width - 1], []]
    lists = [[kind(at in places) for at in range(width)] for places in ticked]
    table = pd.DataFrame({"text": ["hi there"] * 4, "labels": lists})
    content = {
        "t.jsonl": lambda: table.to_json(orient="records", lines=True),
        "t.csv": table.to_csv,
        "t.parquet": table.to_parquet,
    }[name]()
    assert labels_of(read(content, name, task="tags")) == [tuple(map(str, x)) for x in ticked]


def test_lists_of_the_tags_zero_and_one_stay_so(read):
    content = lines({"text": "hi there", "labels": tags} for tags in ([0, 1], [1], [0]))
    assert labels_of(read(content, "t.jsonl", task="tags")) == [("0", "1"), ("1",), ("0",)]
    assert labels_of(read(content.split("\n")[0], "t.jsonl", task="tags")) == [("0", "1")]
    assert "multi-hot" in read.warnings


def hugging_face(path, columns, features):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(arrow.table(columns, metadata=metadata), path)
    return path


CLASSES = {"_type": "ClassLabel", "names": ["billing", "delivery"]}


def test_parquet_names_its_classes_unless_the_model_has_the_integers(read, tmp_path):
    columns = {"size": [1, 0, 1], "weight": [0.5, 2.5, 1.5], "label": [1, -1, 0]}
    path = hugging_face(tmp_path / "t.parquet", columns, {"label": CLASSES, "size": CLASSES})
    assert read.paths(path) == [([1, 0.5], "delivery"), ([1, 1.5], "billing")]
    assert read.source.skipped.counts == {"no label": 1}
    assert labels_of(read.paths(path, like=model_of("0", "1"))) == ["1", "0"]
    assert labels_of(read.paths(path, task="numbers")) == [(1,), (0,)]


@pytest.mark.parametrize("feature", [[CLASSES], {"_type": "List", "feature": CLASSES}])
def test_parquet_names_its_tags(read, tmp_path, feature):
    columns = {"text": ["hi", "ho", "ha"], "labels": [[0, 1], [], [0, 0]]}
    path = hugging_face(tmp_path / "t.parquet", columns, {"labels": feature})
    assert labels_of(read.paths(path, task="tags")) == [("billing", "delivery"), (), ()]


def test_parquet_names_the_places_of_a_multi_hot_list(read, tmp_path):
    feature = [{"_type": "ClassLabel", "names": ["a", "b", "c"]}]
    columns = {"text": ["hi", "ho"], "labels": [[1, 0, 1], [0, 1, 0]]}
    path = hugging_face(tmp_path / "t.parquet", columns, {"labels": feature})
    assert labels_of(read.paths(path, task="tags")) == [("a", "c"), ("b",)]


@pytest.mark.parametrize("prefix", ["", "suggested_"])
def test_the_sheet_of_suggest_keeps_its_ids_and_loses_its_apostrophes(read, prefix):
    header = f"{prefix}id,'=body,label,{prefix}guess,{prefix}picked\n"
    content = header + "'-7,'=1+1 is wrong,a,b,random\nT2,''=quoted text,b,b,hard\nT3,so,,b,hard\n"
    assert read(content, text_column="=body") == [("=1+1 is wrong", "a"), ("'=quoted text", "b")]
    assert read.ids == ["-7", "T2"]


def test_a_column_named_picked_does_not_make_a_sheet(read):
    assert read("id,text,label,picked\n7,so,a,yes\n") == [("so", "a")]
    assert read.batches[0].picks is None


def test_only_the_columns_that_suggest_carried_are_left_out_of_a_sheet(read):
    assert read("id,w,h,label,picked,age\n7,1.5,2,a,hard,3\n") == [([1.5, 2], "a")]
    assert read("picked,label,text,id\nhard,a,hi there,7\n") == [("hi there", "a")]
