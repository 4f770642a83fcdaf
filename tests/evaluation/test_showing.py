"""Results as text, in a notebook and as frames."""

import numpy as np
import pytest
from support import blobs
from tiny_encoders import make_bert

from gram_mlx import Files, Learner

pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
ODD = ["<b>bold</b>", "`tune` costs $1 or $2", "</div><script>document.title='ran'</script>"]


@pytest.fixture(scope="module")
def results():
    X, y = blobs(3, 400, 3)
    labels, learner = np.array(ODD)[y], Learner(n_components=200, tune=False)
    learner.learn(X[::2], labels[::2], [f"<u>{at}" for at in range(600)])
    tested = learner.evaluate(X[1::2], labels[1::2])
    return learner, learner.info(), learner.audit(), tested, learner.explain(X[1])


def test_a_repr_is_one_short_line(results):
    assert repr(results[0]) == "<Learner: 600 examples in 3 classes>"
    assert repr(Learner()) == "<Learner: no examples yet>"
    assert all(len(repr(each)) < 80 for each in results)


def test_a_notebook_shows_users_text_as_text_and_keeps_its_own_style(results, browser):
    page = browser.new_page()
    for each in results:
        page.set_content(f"<h3 id='own'>Title</h3><main>{each._repr_html_()}</main>")
        assert page.locator("b, u, code, script").count() == 0
        assert ODD[0] in page.text_content(".mathjax_ignore header + details")
        assert page.locator(".card").count() <= 10
        capitals = "all => all.map(each => getComputedStyle(each).textTransform)"
        assert page.eval_on_selector_all("h3", capitals) == ["none", "uppercase"]
        border = page.eval_on_selector(".panel", "each => getComputedStyle(each).borderTopWidth")
        assert border == "1px"
    page.close()


def test_the_commands_print_the_results(cli, vectors):
    vectors("data.npz", ["a", "b"])
    vectors("test.npz", ["a", "z"], seed=1)
    cli("learn m data.npz --components 100")
    learner = Learner.load("m")
    assert cli("audit m").out == f"{learner.audit()}\n"
    assert cli("evaluate m test.npz").out == f"{learner.evaluate('test.npz')}\n"
    found, written = learner.evaluate("test.npz"), cli.json("evaluate m test.npz")["mistakes"]
    assert [each["id"] for each in written] == [found.ids[at] for at in found.mistakes]
    assert cli("info m").out.endswith(f"{learner.info()}\n")
    assert cli("explain m test.npz").out.startswith(str(next(learner.explanations("test.npz"))))


def table(rows=60):
    X = np.random.default_rng(0).normal(size=(rows, 2))
    return pd.DataFrame(X, columns=["a", "b"], index=[f"r{at // 2}" for at in range(rows)])


def test_predictions_come_in_the_library_and_with_the_index_of_the_frame():
    frame, learner = table(), Learner(n_components=100)
    learner.learn(frame, (frame["a"] > 0).to_numpy() * 1)
    found = learner.predict_frame(frame)
    assert list(found.columns) == ["label", "probability", "runner_up", "unsure"]
    assert found.index.equals(frame.index)
    assert found["label"].tolist() == learner.predict(frame)
    in_polars = pl.DataFrame(frame.to_dict("list"))
    for given in (in_polars, in_polars.lazy()):
        assert learner.predict_frame(given).to_dict(as_series=False) == found.to_dict("list")
    assert learner.predict_frame(frame[:0]).shape == (0, 4)


def test_an_audit_of_a_frame_and_a_frame_in_files_keep_its_library_and_index():
    frame, learner = table().assign(label=list("xyz") * 20), Learner(n_components=100)
    learner.learn(frame)
    shuffled = frame.sample(frac=1, random_state=0)
    assert learner.audit(shuffled).to_frame()["label"].equals(shuffled["label"])
    assert isinstance(learner.audit(pl.DataFrame(frame.to_dict("list"))).to_frame(), pl.DataFrame)
    assert learner.predict_frame(Files(shuffled, carry="a")).index.equals(shuffled.index)


def test_one_row_of_a_frame_is_explained_by_its_names_and_never_taken_for_a_column():
    frame, learner = table(), Learner(task="numbers", n_components=100)
    learner.learn(frame, frame["a"].to_numpy())
    assert learner.explain(frame[["b", "a"]].iloc[0]).label == pytest.approx(
        learner.predict(frame)[0]
    )
    with pytest.raises(ValueError, match="one row of a frame"):
        learner.predict(frame.iloc[0])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_column_of_texts_with_gaps_is_read_like_its_frame(library, tmp_path):
    make_bert(tmp_path)
    texts, labels = ["red one", None, "blue one", "blue two"], list("aabb")
    learner, like = (Learner(str(tmp_path), n_components=100) for _ in range(2))
    learner.fit(library.Series(texts), labels)
    like.fit(library.DataFrame({"text": texts}), labels)
    assert learner.digest() == like.digest()
    assert learner.predict(library.Series(texts)) == like.predict([each or "" for each in texts])
    assert learner.explain(library.Series(texts)[2:3]).label == "b"


def test_frames_of_tags_and_numbers():
    frame = table()
    tagger, regressor = (Learner(task=task, n_components=100) for task in ("tags", "numbers"))
    tagger.learn(
        frame[::2], [["big"] * (a > 0) + ["tall"] * (b > 0) for a, b in frame.values[::2].tolist()]
    )
    found = tagger.predict_frame(pl.DataFrame(frame.to_dict("list")))
    assert found.to_dict(as_series=False) == {"tags": list(map(list, tagger.predict(frame)))}
    assert tagger.audit().to_frame("polars")["label"].dtype == pl.List(pl.String)

    targets = (10 * frame).rename(columns={"a": "x", "b": "y"})
    regressor.learn(frame[::2], targets[::2])
    found = regressor.predict_frame(frame)
    np.testing.assert_array_equal(found[["x", "y"]], regressor.predict(frame))
    tested = regressor.evaluate(frame[1::2], targets[1::2]).to_frame()
    assert tested.index.equals(frame.index[1::2])
    np.testing.assert_allclose(tested["predicted_y"], found["y"][1::2])
    np.testing.assert_array_equal(tested["label_x"], targets["x"][1::2])


def test_an_audit_has_a_row_for_each_example(results):
    found = results[2]
    frame = found.to_frame()
    assert frame["id"].tolist() == found.ids
    assert (frame["label"] == frame["predicted"]).mean() == found.accuracy
    suspects = frame[frame["mistake"]].sort_values("suspicion", ascending=False)
    assert suspects.index.tolist() == found.mistakes.tolist()
    with pytest.raises(ValueError, match="pandas"):
        found.to_frame("excel")
