import json
from datetime import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from replay_helpers import make_events, read_csv, summary_of, untimed, write_csv
from river import datasets, evaluate, linear_model, metrics, preprocessing

import stream_clf
from stream_clf.connectors import replay
from stream_clf.connectors.kafka.options import ConsumeOptions

EVENTS = make_events(1500)
OPTIONS = {"id": "id", "time": "time", "delay": "30s", "window": 500, "drop": "b"}


@pytest.fixture
def log(tmp_path):
    return write_csv(tmp_path / "log.csv", EVENTS)


def river_pipeline():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def test_keywords_are_the_commands_options(log):
    flags = [word for name, value in OPTIONS.items() for word in (f"--{name}", value)]
    result = replay(log, ["logistic", "perceptron"], **OPTIONS)
    expected = summary_of("replay", log, "--model", "logistic", "--model", "perceptron", *flags)
    assert untimed(json.dumps(result)) == expected
    assert result.scores["perceptron"].accuracy == expected["models"][1]["accuracy"]
    assert isinstance(result.trained["perceptron"], stream_clf.Perceptron)
    assert "(majority)" in str(result)


@pytest.mark.parametrize(
    "shape",
    [
        list,
        iter,
        lambda events: [({k: v for k, v in e.items() if k != "label"}, e["label"]) for e in events],
        pd.DataFrame,
        lambda events: pd.DataFrame(events).assign(time=lambda f: pd.to_datetime(f.time, unit="s")),
        pl.DataFrame,
        lambda events: pl.DataFrame(events).with_columns(
            pl.from_epoch("time").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
        ),
        pa.Table.from_pylist,
    ],
)
def test_events_in_memory_give_what_their_file_gives(shape, log):
    result = replay(shape(EVENTS), "logistic", **OPTIONS)
    assert result.models == replay(log, "logistic", **OPTIONS).models


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frames_missing_time_rejects_its_row_and_a_missing_weight_is_one(frame):
    times = [datetime(2025, 1, 1), None, datetime(2025, 1, 2)]
    data = frame({"a": [1, 2, 3], "t": times, "w": [None, 1.0, 2.0], "label": ["x", "y", "y"]})
    result = replay(data, "logistic", time="t", weight="w")
    assert result.classes == [{"class": "x", "weight": 1}, {"class": "y", "weight": 2}]
    assert any("row 1: 't' is missing" in note for note in result.notes)


@pytest.mark.parametrize("make", [river_pipeline, stream_clf.LogisticRegression])
def test_a_river_data_set_scores_as_in_river(make):
    model = make()
    result = replay(datasets.Phishing(), model, delay=9)
    cm = evaluate.progressive_val_score(
        datasets.Phishing(), make(), metrics.Accuracy(), delay=10
    ).cm
    assert result.models[0].errors == 1250 - cm.total_true_positives
    assert result.model is model
    assert result.positive is True


def test_a_model_without_explanations_leaves_their_cells_empty(tmp_path):
    replay(datasets.Phishing(), river_pipeline(), explain=2, predictions=tmp_path / "p.csv")
    assert {row["contribution_2"] for row in read_csv(tmp_path / "p.csv")} == {""}


def test_models_may_be_named():
    models = {"ours": "logistic", "theirs": river_pipeline()}
    result = replay(datasets.Phishing(), models)
    assert [model.name for model in result.models] == ["ours", "theirs"]


def test_loading_a_river_model_takes_consent(tmp_path):
    replay(datasets.Phishing().take(500), river_pipeline(), save=tmp_path / "m")
    with pytest.raises(stream_clf.InputError, match="pickle"):
        replay(datasets.Phishing(), load=tmp_path / "m")
    result = replay(datasets.Phishing(), load=tmp_path / "m", allow_pickle=True)
    assert result.model["StandardScaler"].counts["https"] == 1750


def test_events_in_memory_resume_from_a_checkpoint(tmp_path):
    events = make_events(10_000)
    options = {"model": "logistic", "checkpoint": tmp_path, "checkpoint_every": 0, **OPTIONS}

    def failing():
        yield from events[:9000]
        raise ConnectionError

    with pytest.raises(ConnectionError):
        replay(failing(), **options)
    with pytest.raises(stream_clf.InputError, match="changed since the checkpoint"):
        replay(events[1:], **options)
    assert untimed(replay(events, **options)) == untimed(replay(events, "logistic", **OPTIONS))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (EVENTS, {"label_timout": "1h"}, "did you mean 'label_timeout'"),
        (EVENTS, {"label": "lable"}, "did you mean 'label'"),
        (EVENTS, {"model": stream_clf.Perceptron}, "is a class"),
        (EVENTS, {"model": preprocessing.StandardScaler()}, "not a river classifier"),
        (7, {}, "expected paths, a data frame or an iterable"),
        ([1, 2], {}, "expected a mapping"),
    ],
)
def test_mistakes_are_named(source, options, message):
    with pytest.raises(stream_clf.StreamClfError, match=message):
        replay(source, **options)


def test_a_river_model_gets_fields_in_their_own_order_throughout():
    orders = set()

    class Listening(linear_model.LogisticRegression):
        def learn_one(self, x, y):
            orders.add(tuple(x))

        def predict_proba_one(self, x):
            return {True: 0.5, False: 0.5}

    replay((({"city": "Oslo", "x": i}, i % 2 == 0) for i in range(9000)), Listening())
    assert orders == {("city", "x")}


def test_a_frame_with_two_columns_of_one_name_is_refused():
    with pytest.raises(stream_clf.InputError, match="several columns named 'a'"):
        replay(pd.DataFrame([[1, 2, 0]], columns=["a", "a", "label"]), "logistic")


def test_a_multilabel_model_remembers_how_its_fields_are_read():
    model = stream_clf.MultiLabelClassifier(stream_clf.LogisticRegression())
    model.learn_one({}, ["odd"])
    pairs = [({"zip": n % 6, "row": n}, ["odd" if n % 2 else "even", 1]) for n in range(300)]
    replay(pairs, model, categorical="zip", id="row")
    assert set(model.labels) == {"odd", "even", 1}
    for own in (model.models["odd"], model.models["even"], model.clone()):
        assert (own.roles.categorical, own.roles.drop) == (("zip",), ("row",))
    assert model.rank_one({"zip": 2})[-1] == ("odd", pytest.approx(0, abs=0.1))


def test_the_command_of_a_report_gives_the_same_options():
    options = ConsumeOptions.of({"model": {"mine": "logistic:l2=0.1"}, "monitor": 9464})
    assert options.arguments() == ["--model", "logistic:l2=0.1", "--monitor", "127.0.0.1:9464"]


@pytest.mark.parametrize(
    ("rare", "common", "positive", "is_noted"),
    [("Ja", "Nein", "Ja", False), ("lost", "stayed", "stayed", True), ("z", "a", "z", False)],
)
def test_a_common_class_is_not_taken_for_positive_in_silence(rare, common, positive, is_noted):
    result = replay([({"n": n}, common if n % 10 else rare) for n in range(100)], "logistic")
    assert (result.positive, any("--positive" in n for n in result.notes)) == (positive, is_noted)


@pytest.mark.parametrize("key", ["yes", "Yes"])
def test_a_class_weight_for_no_class_is_named(log, key):
    notes = replay(log, f"logistic:class_weight={key}:10").notes
    assert any(f"class_weight for {key!r}" in note for note in notes) == (key == "Yes")


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame,
        pd.DataFrame,
        pa.Table.from_pylist,
        lambda rows: pa.Table.from_pylist(rows).to_pandas().to_dict("records"),
        lambda rows: [row | {"label": frozenset(row["label"])} for row in rows],
    ],
)
def test_lists_of_labels_in_any_container_and_without_their_nulls(convert, tmp_path):
    rows = [{"a": e["a"], "label": ["p", None] if e["a"] > 0 else ["q", "r"]} for e in EVENTS]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    from_file, in_memory = (replay(s, "logistic") for s in (tmp_path / "log.jsonl", convert(rows)))
    assert sorted(from_file.model.labels) == ["p", "q", "r"]
    assert in_memory.models == from_file.models
