"""The report in a real browser."""

import shlex

import numpy as np
import pytest
from engine_streams import batch_of, late_labels
from river import naive_bayes

from stream_clf import LinearSVM, LogisticRegression, Perceptron
from stream_clf.batch import Batch, Labels
from stream_clf.connectors.cli import main
from stream_clf.connectors.report import charts, write_report
from stream_clf.engine import Engine, Settings
from stream_clf.features.mappings import events_of
from stream_clf.features.roles import Roles
from stream_clf.replay_data import FOLDER

CLOSES, OPENS = "</script><script>alert(1)</script>", "<script>"
BOLD, IMAGE = "<b>&amp;%{x}</b>", "<img src=x onerror=alert(1)>"


def blobs(count, classes, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=count)
    return rng.normal(size=(classes, 6))[labels] + rng.normal(size=(count, 6)), labels.tolist()


def finished(batch, models=None, late=None, **settings):
    engine = Engine(models or {"logistic": LogisticRegression()}, Settings(**settings))
    engine.process(batch, late)
    engine.finish()
    return engine


@pytest.fixture
def report(tmp_path, opened):
    def write_and_open(engine, *more):
        write_report(tmp_path / "report.html", engine, *more)
        return opened(tmp_path / "report.html")

    return write_and_open


def drawn(page):
    return page.eval_on_selector_all(
        "figure:not([hidden]):has(.main-svg)", "figures => figures.map(figure => figure.id)"
    )


def traces(page, chart):
    return page.eval_on_selector(f"#{chart} .chart", "chart => chart.data")


def tooltip(page, chart, mark):
    """The text that appears with the mouse on a mark."""
    target = page.locator(f"#{chart} {mark}").last
    target.evaluate("mark => mark.scrollIntoView({block: 'center'})")
    box = target.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.6, box["y"] + box["height"] * 0.6)
    layer = page.locator(f"#{chart} .hoverlayer")
    layer.locator("text").first.wait_for()
    return layer.text_content()


def test_two_classes_with_drift_show_the_engines_figures(report):
    matrix, labels = blobs(12_000, 2)
    labels[8000:] = np.random.default_rng(1).integers(2, size=4000).tolist()
    engine = finished(batch_of(matrix, labels), window=500)
    page, model = report(engine), engine.summary()["models"][0]
    assert drawn(page) == ["history", "confusion", "precision_recall", "calibration", "features"]
    assert f"right on {model['accuracy']:.2%} of 12,000 events" in page.inner_text("h1")
    assert "better than" in page.inner_text("header .lead")
    cells = page.locator("#confusion .annotation-text tspan[style*=bold]").all_text_contents()
    assert cells == [f"{weight:,}" for row in model["confusion"]["matrix"] for weight in row]

    history = engine.history()
    majority, _, line, mark = traces(page, "history")
    assert majority["y"] == pytest.approx(history["baselines"]["majority"]["accuracy"], abs=1e-4)
    assert line["y"] == pytest.approx(history["models"]["logistic"]["accuracy"], abs=1e-4)
    assert mark["x"] == [8500]
    page.get_by_role("button", name="Log loss").click()
    losses = history["models"]["logistic"]["log_loss"]
    assert traces(page, "history")[0]["y"] == pytest.approx(losses, abs=1e-4)


def test_a_sweep_over_many_classes_is_ranked_and_any_model_can_be_focused(report):
    models = {f"l2={l2:.3g}": LogisticRegression(l2=l2) for l2 in np.geomspace(1, 1e-7, 34)}
    engine = finished(batch_of(*blobs(1000, 40)), models)
    page, summary = report(engine), engine.summary()
    assert drawn(page) == ["history", "confusion", "classes", "calibration", "features"]
    names = page.locator(".standings .model .name").all_inner_texts()
    accuracy = {model["name"]: model["accuracy"] for model in summary["models"]}
    assert [accuracy[name] for name in names] == sorted(accuracy.values(), reverse=True)
    verdicts = page.locator(".standings .model td:nth-child(4) .pill").all_inner_texts()
    tests = {row["against"]: row["accuracy"]["significant"] for row in summary["comparisons"]}
    assert [verdict == "worse" for verdict in verdicts] == [tests[name] for name in names[1:]]
    assert {"worse", "within noise"} <= set(verdicts)
    assert page.locator("#confusion .ytick").last.text_content() == "(11 others)"

    page.select_option("#model", index=20)
    page.wait_for_selector(f"body[data-drawn='{names[20]}']")
    strengths = models[names[20]].strongest_features(charts.MAX_FEATURES)
    assert traces(page, "features")[0]["x"] == pytest.approx(list(strengths.values()), rel=1e-4)
    assert names[20] in page.inner_text("#history .legend")


def test_users_text_stays_text(report):
    rng = np.random.default_rng(0)
    labels = rng.choice([OPENS, BOLD, CLOSES], 600).tolist()
    events = [{OPENS: rng.normal(y == BOLD), IMAGE: y, CLOSES: rng.random()} for y in labels]
    events[5][CLOSES] = IMAGE
    batch = Batch(events_of(events, Roles()), Labels.of(labels))
    models = {CLOSES: LogisticRegression(), BOLD: Perceptron(), IMAGE: LinearSVM()}
    engine = finished(batch, models, window=50, positive=BOLD)
    page = report(engine, ["stream-clf", CLOSES], engine.summary() | {"notes": [IMAGE]})

    assert len(drawn(page)) == 6
    assert page.locator("main img, main script, nav script").count() == 0
    assert page.locator("script").count() == 4
    for place in ("#model", ".standings", "#history .legend", "#calibration .legend"):
        assert all(name in page.text_content(place) for name in models), place
    for place in ("#confusion .yaxislayer-above", "#classes .yaxislayer-above", "#labels"):
        assert all(label in page.text_content(place) for label in (OPENS, BOLD)), place
    assert OPENS in page.text_content("#features .yaxislayer-above")
    assert BOLD in page.text_content("#calibration .xtitle")
    assert all(text in page.inner_text("#fields") for text in (OPENS, CLOSES, IMAGE))
    assert CLOSES in page.inner_text("#run") and IMAGE in page.inner_text("header")

    assert all(name in tooltip(page, "history", ".nsewdrag[data-subplot=xy]") for name in models)
    assert f"Was {BOLD}" in tooltip(page, "confusion", ".hm image")
    assert OPENS in tooltip(page, "classes", ".point")
    assert any(name in tooltip(page, "calibration", ".point") for name in models)
    assert any(name in tooltip(page, "features", ".point") for name in (OPENS, CLOSES, IMAGE))
    curves = [text for trace in traces(page, "precision_recall") for text in trace["text"]]
    assert not any(name in text for name in models for text in curves)


def test_late_labels_time_windows_a_river_model_and_parallel_learners(report):
    matrix, labels = blobs(300, 2)
    times = 1_700_000_000 * 10**6 + np.arange(300) * 60 * 10**6
    batch = batch_of(matrix, [None] * 300, ids=range(300), times=times)
    late = late_labels([*range(200), 999], [*labels[:200], 1], times[:201] + 1)
    settings = {"late_labels": True, "window": "1h", "label_timeout": "30m"}
    engine = finished(batch, {"bayes": naive_bayes.GaussianNB()}, late, **settings)
    page = report(engine, None, engine.summary() | {"parallel_learners": 4})
    assert "features" not in drawn(page)
    assert "Nov 1" in page.text_content("#history .xaxislayer-above")
    assert "4 parallel learners" in page.inner_text("header")
    outcomes = page.inner_text("#labels")
    assert "Labels that found their event\t200" in outcomes
    assert "Events that got no label in time\t100" in outcomes


def test_several_labels_for_each_event(report):
    matrix, _ = blobs(500, 2)
    labels = [tuple(n for n, value in zip("abc", row, strict=False) if value > 0) for row in matrix]
    engine = finished(batch_of(matrix, labels), window=100)
    page, model = report(engine), engine.summary()["models"][0]
    assert {"history", "classes"} <= set(drawn(page)) and "confusion" not in drawn(page)
    assert f"{model['hamming_loss']:.2%}" in page.inner_text(".tiles")
    assert page.locator("#classes .ytick").all_text_contents() == ["a", "b", "c"]


@pytest.mark.parametrize("count", [0, 200])
def test_no_labelled_event(report, count):
    page = report(finished(batch_of(np.ones((count, 2)), [None] * count)))
    assert page.inner_text("h1") == "No event has been scored"
    assert page.locator("#fields tbody tr").count() == (2 if count else 0)


def test_a_single_event(report):
    page = report(finished(batch_of([[1.0]], ["only"])))
    assert "too few labelled events" in page.inner_text("header .lead")


def test_size_does_not_grow_with_the_stream(tmp_path):
    batch, sizes = batch_of(*blobs(20_000, 2)), []
    engine = Engine({"logistic": LogisticRegression()}, Settings(window=40))
    for rounds in (1, 31):
        for _ in range(rounds):
            engine.process(batch)
        write_report(tmp_path / "report.html", engine)
        sizes.append((tmp_path / "report.html").stat().st_size)
    assert sizes[1] < sizes[0] + 20_000 < 2.5 * 2**20


def test_the_command_writes_a_report_that_names_it(tmp_path, opened):
    path, log = tmp_path / "out.html", FOLDER / "phishing.csv.gz"
    assert main(["replay", str(log), "--model", "logistic", "--report", str(path)]) == 0
    page = opened(path)
    assert "of 1,250 events" in page.inner_text("h1")
    assert page.inner_text("#run pre").startswith(f"stream-clf replay {shlex.quote(str(log))}")
