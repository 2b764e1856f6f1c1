"""Synthetic streams of many shapes."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse


@dataclass(frozen=True)
class Shape:
    kind: str  # dense, categorical, text, sparse or varying
    width: int
    classes: int

    def __str__(self):
        return f"{self.kind} {self.width}x{self.classes}"

    @property
    def present(self):
        return {"sparse": 20, "text": 20, "varying": self.width // 2}.get(self.kind, self.width)

    def _draw(self, rows):
        rng = np.random.default_rng([self.width, self.classes])
        centres = rng.normal(size=(self.classes, self.width)) * 2 / self.width**0.5
        return rng, rng.integers(self.classes, size=rows), centres

    def _tokens(self, rng, labels, count, most):
        """Zipf-like token numbers, a few of which depend on the class."""
        numbers = (most ** rng.random((len(labels), count))).astype(int)
        telling = rng.random(numbers.shape) < 0.15
        return (numbers + telling * 7 * labels[:, None]) % most

    def table(self, rows):
        """A polars frame, or a SciPy matrix if sparse, and the labels."""
        rng, labels, centres = self._draw(rows)
        if self.kind in ("dense", "varying"):
            values = ((rng.normal(size=(rows, self.width)) + centres[labels]) * 10 + 3).round(3)
            if self.kind == "varying":
                values[rng.random(values.shape) < 0.5] = np.nan
            frame = pl.DataFrame(values, [f"x{i}" for i in range(self.width)], orient="row")
            return frame.fill_nan(None), labels
        if self.kind == "sparse":
            columns = self._tokens(rng, labels, self.present, self.width).ravel()
            parts = (
                rng.random(len(columns)).round(3) + 0.5,
                (np.arange(rows).repeat(self.present), columns),
            )
            matrix = sparse.csr_matrix(parts, shape=(rows, self.width))
            return matrix, labels
        most = self.width if self.kind == "text" else 100
        frame = pl.DataFrame(self._tokens(rng, labels, self.present, most), orient="row")
        frame = frame.select(
            pl.format("w{}", name).alias(f"c{i}") for i, name in enumerate(frame.columns)
        )
        if self.kind == "text":
            frame = frame.select(text=pl.concat_str(pl.all(), separator=" "))
        return frame, labels

    def events(self, rows):
        table, labels = self.table(rows)
        if self.kind == "sparse":
            spans = zip(table.indptr, table.indptr[1:], strict=False)
            pairs = (
                zip(table.indices[a:b], table.data[a:b].tolist(), strict=True) for a, b in spans
            )
            xs = [{f"x{column}": value for column, value in row} for row in pairs]
        else:
            xs = [{k: v for k, v in row.items() if v is not None} for row in table.to_dicts()]
        return list(zip(xs, (labels > 0 if self.classes == 2 else labels).tolist(), strict=True))


SHAPES = [
    Shape("dense", 3, 2),
    Shape("dense", 50, 2),
    Shape("dense", 50, 50),
    Shape("dense", 1000, 2),
    Shape("categorical", 12, 2),
    Shape("text", 20_000, 2),
    Shape("text", 20_000, 50),
    Shape("sparse", 1000, 2),
    Shape("varying", 50, 2),
]
