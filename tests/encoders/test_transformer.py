"""The encoders in scikit-learn's hands."""

import json
import pickle
import shutil

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from gram_mlx import GramClassifier
from gram_mlx.encoders import ImageEncoder, TextEncoder


@pytest.fixture(params=["text", "images"])
def case(request, small_bert, small_dino, sentences, pictures):
    if request.param == "text":
        return TextEncoder(small_bert), sentences[::250]
    return ImageEncoder(small_dino), pictures


def test_copies_give_the_same_vectors(case):
    encoder, examples = case
    expected = encoder.encode(examples)
    pickled = pickle.dumps(encoder)
    assert len(pickled) < 1000
    for copy in (clone(encoder), pickle.loads(pickled), type(encoder)(**encoder.get_params())):
        assert copy is not encoder
        assert (copy.tag, copy.get_params()) == (encoder.tag, encoder.get_params())
        np.testing.assert_array_equal(copy.transform(examples), expected)


def test_a_pipeline_learns_and_pickles(case):
    encoder, examples = case
    pipeline = make_pipeline(encoder, GramClassifier(64)).fit(examples, ["a", "b", "c"])
    assert pickle.loads(pickle.dumps(pipeline)).predict(examples).tolist() == ["a", "b", "c"]
    assert len(pipeline[:-1].get_feature_names_out()) == pipeline[-1].n_features_in_
    assert type(encoder).__name__ in repr(pipeline)
    assert type(encoder).__name__ in pipeline._repr_html_()


def test_a_search_sets_parameters_of_clones(small_bert, sentences):
    pipeline = make_pipeline(TextEncoder(small_bert), GramClassifier(64))
    search = GridSearchCV(pipeline, {"textencoder__prefix": ["my "]}, cv=2, error_score="raise")
    search.fit(sentences[::9], ["rain" in text for text in sentences[::9]])
    assert (
        json.loads(search.best_estimator_[0].tag)["preprocessing"]
        == "strip-nfc-whole-v1 prefix=my "
    )
    assert json.loads(pipeline[0].tag)["preprocessing"] == "strip-nfc-whole-v1"


def test_a_refused_parameter_changes_nothing(small_bert):
    encoder = TextEncoder(small_bert)
    for params, message in [({"nme": 1}, "Invalid parameter"), ({"name": "./no"}, "no encoder")]:
        with pytest.raises(ValueError, match=message):
            encoder.set_params(**params)
    assert encoder.get_params() == TextEncoder(small_bert).get_params()


def test_tables_in_and_out(small_bert):
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"text": ["my card", "rain"], "price": [1, 2]}, index=[7, 3])
    encoder = TextEncoder(small_bert)
    expected = encoder.encode(table["text"])
    for column in ("text", ["text"]):
        both = make_column_transformer((encoder, column), remainder="passthrough")
        out = clone(both.set_output(transform="pandas")).fit_transform(table)
        assert (out.index.tolist(), out.columns[0]) == ([7, 3], "textencoder__textencoder0")
        np.testing.assert_array_equal(out, np.c_[expected, [1, 2]])
    with config_context(transform_output="pandas"):
        assert TextEncoder(small_bert).transform(["rain"]).columns[-1] == "textencoder63"
    with pytest.raises(ValueError, match="one column, not 2"):
        encoder.transform(table)
    with pytest.raises(ValueError, match="list of one or more"):
        encoder.encode(table)


def test_a_pickle_refuses_a_folder_that_has_changed(small_bert, tmp_path):
    pickled = pickle.dumps(TextEncoder(shutil.copytree(small_bert, "bert")))
    (tmp_path / "bert" / "sentence_bert_config.json").write_text("{}")
    with pytest.raises(ValueError, match="has changed"):
        pickle.loads(pickled).encode(["rain"])
