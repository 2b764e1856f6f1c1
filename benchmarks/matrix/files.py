"""A shape's stream in each file format, and Vowpal Wabbit on its own."""

import polars as pl
import vowpalwabbit
from sklearn.datasets import dump_svmlight_file

from ..harness import data_folder

FORMATS = {
    "dense": ["csv", "jsonl", "parquet", "arff"],
    "categorical": ["csv", "jsonl", "parquet", "vw"],
    "text": ["csv", "jsonl", "parquet"],
    "sparse": ["libsvm", "vw"],
    "varying": ["jsonl"],
}
_PLAIN = {"include_header": False, "quote_style": "never"}


def written(shape, rows, kind):
    path = data_folder() / f"{shape.kind}-{shape.width}-{shape.classes}-{rows}.{kind}"
    if not path.exists():
        unfinished = path.with_suffix(".unfinished")
        table, labels = shape.table(rows)
        labels = 2 * labels - 1 if shape.classes == 2 else labels + 1
        (_write_sparse if shape.kind == "sparse" else _write_frame)(table, labels, kind, unfinished)
        unfinished.replace(path)
    return path


def _write_sparse(matrix, labels, kind, path):
    dump_svmlight_file(matrix, labels, str(path), zero_based=False)
    if kind == "vw":
        lines = pl.read_csv(path, has_header=False)
        lines.select(pl.first().str.replace(" ", " | ")).write_csv(path, **_PLAIN)


def _write_frame(frame, labels, kind, path):
    labelled = frame.with_columns(label=labels)
    if kind == "vw":
        parts = [
            pl.col(name)
            if name == "text"
            else pl.format(name + ("={}" if dtype == pl.String else ":{}"), name)
            for name, dtype in frame.schema.items()
        ]
        line = pl.concat_str("label", pl.lit("|"), *parts, separator=" ", ignore_nulls=True)
        labelled.lazy().select(line).sink_csv(path, **_PLAIN)
    elif kind == "arff":
        attributes = "".join(f"@attribute {name} numeric\n" for name in frame.columns)
        classes = ",".join(map(str, sorted(set(labels.tolist()))))
        with path.open("wb") as file:
            file.write(f"@relation r\n{attributes}@attribute label {{{classes}}}\n@data\n".encode())
            file.flush()
            labelled.write_csv(file, **_PLAIN)
    else:
        getattr(labelled, f"write_{'ndjson' if kind == 'jsonl' else kind}")(path)


def vowpal_wabbit(path, classes, learner, cached):
    arguments = ["--quiet", "-d", str(path), "--loss_function"]
    arguments += ["logistic" if learner == "logistic" else "hinge"]
    arguments += ["--oaa", str(classes)] * (classes > 2) + ["--cache"] * cached
    vowpalwabbit.Workspace(arg_list=arguments).finish()
