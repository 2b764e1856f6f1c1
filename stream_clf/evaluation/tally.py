"""Counts one model's hits and misses, by pane and in total, and turns counts into metrics.

A pane is one step of a window: a tumbling window has one, a sliding window several.
"""

import math

from ..compiled import FloatCube, FloatMatrix, Floats, Ints, State, array, compiled, kernel, scratch

METRICS = (
    *("accuracy", "balanced_accuracy", "kappa", "precision", "recall", "f1", "macro_f1"),
    *("log_loss", "roc_auc", "average_precision", "micro_f1", "hamming_loss"),
)
CLASS_METRICS = METRICS[:-2]
LABEL_METRICS = tuple(
    name
    for name in METRICS
    if name not in ("balanced_accuracy", "kappa", "roc_auc", "average_precision")
)
ACCURACY, BALANCED_ACCURACY, KAPPA, PRECISION, RECALL, F1, MACRO_F1 = range(7)
LOG_LOSS, ROC_AUC, AVERAGE_PRECISION, MICRO_F1, HAMMING_LOSS = range(7, 12)

# Weights by class, at the class's code plus one; no prediction is at zero.
TRUE, PREDICTED, HIT = range(3)
# Sums over events. `JUDGED` weighs those that have a loss. The last two are not weighted;
# `REPEATS` counts errors that directly follow an error.
WEIGHT, WRONG, LOSS, JUDGED, ERRORS, REPEATS = range(6)
SUMS = 6

BLOCKS = 64


class Tally(State):
    by_class: FloatCube = array("panes", 3, "classes")
    sums: FloatMatrix = array("panes", SUMS)
    pane: int
    """The open one, in a ring."""
    closed_by_class: FloatMatrix = array(3, "classes")
    closed_sums: Floats = array(SUMS)
    window_by_class: FloatMatrix = scratch(3, "classes")
    window_sums: Floats = scratch(SUMS)
    blocks: FloatMatrix = array(BLOCKS, SUMS)
    """Sums over equal runs of the whole stream, on which models are compared."""
    block_size: int = 1
    events: int
    was_wrong: bool

    @compiled
    def next_block(self) -> int:
        if self.events == BLOCKS * self.block_size:
            blocks = self.blocks
            for block in range(BLOCKS):
                for k in range(SUMS):
                    is_kept = 2 * block < BLOCKS
                    blocks[block, k] = (
                        blocks[2 * block, k] + blocks[2 * block + 1, k] if is_kept else 0.0
                    )
            self.block_size *= 2
        return self.events // self.block_size

    @compiled
    def close(self, panes: int) -> None:
        """Sum the last `panes` panes into the window's fields, and open the next."""
        ring, pane = len(self.sums), self.pane
        self.pane = (pane + 1) % ring
        for k in range(SUMS):
            self.closed_sums[k] += self.sums[pane, k]
            total = 0.0
            for back in range(panes):
                total += self.sums[(pane - back) % ring, k]
            self.window_sums[k], self.sums[self.pane, k] = total, 0.0
        for k in range(3):
            for c in range(self.by_class.shape[2]):
                self.closed_by_class[k, c] += self.by_class[pane, k, c]
                total = 0.0
                for back in range(panes):
                    total += self.by_class[(pane - back) % ring, k, c]
                self.window_by_class[k, c], self.by_class[self.pane, k, c] = total, 0.0

    def count(
        self, scored: "Scored", choices: Ints, losses: Floats, out: FloatMatrix, panes: FloatMatrix
    ) -> None:
        """Count events. For each pane that ends, give its window's metrics and its own sums."""
        _count(self, scored, choices, losses, out, panes)

    def totals(self) -> tuple[FloatMatrix, Floats]:
        by_class = self.closed_by_class + self.by_class[self.pane]
        return by_class, self.closed_sums + self.sums[self.pane]


class Scored(State):
    """Consecutive scored events, and where panes end among them."""

    truth: Ints
    weights: Floats
    ends: Ints
    panes: Ints
    """How many panes make up the window that closes at each end."""
    order: Ints
    """The classes' codes, in an order that does not depend on batches."""
    positive: int

    @compiled
    def count_classes(self, counts: FloatMatrix, event: int, choice: int) -> None:
        true, weight = self.truth[event], self.weights[event]
        counts[TRUE, true + 1] += weight
        counts[PREDICTED, choice + 1] += weight
        counts[HIT, true + 1] += weight * (true == choice)

    @compiled
    def measure(
        self, by_class: FloatMatrix, sums: Floats, so_far: FloatMatrix, out: Floats
    ) -> None:
        """Fill in the metrics that follow from counts, as scikit-learn defines them."""
        weight, positive = sums[WEIGHT], self.positive
        chance = precisions = recalls = f1s = 0.0
        present = true_classes = 0
        for code in self.order:
            true, hit = by_class[TRUE, code + 1], by_class[HIT, code + 1]
            predicted = by_class[PREDICTED, code + 1]
            if true + predicted > 0:
                present += 1
                true_classes += true > 0
                chance += true / weight * (predicted / weight)
                precisions += hit / predicted if predicted > 0 else 0.0
                recalls += hit / true if true > 0 else 0.0
                f1s += 2 * hit / (true + predicted)
        out[ACCURACY] = ratio(weight - sums[WRONG], weight)
        out[BALANCED_ACCURACY] = ratio(recalls, true_classes)
        out[KAPPA] = ratio(out[ACCURACY] - chance, 1 - chance)
        out[MACRO_F1] = ratio(f1s, present)
        out[LOG_LOSS] = ratio(sums[LOSS], sums[JUDGED])
        if positive < 0:
            out[PRECISION], out[RECALL] = ratio(precisions, present), ratio(recalls, present)
            out[F1] = out[MACRO_F1]
        else:
            true, hit = by_class[TRUE, positive + 1], by_class[HIT, positive + 1]
            predicted = by_class[PREDICTED, positive + 1]
            out[PRECISION], out[RECALL] = ratio(hit, predicted), ratio(hit, true)
            out[F1] = ratio(2 * hit, true + predicted)


@compiled
def ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan


@compiled
def _add_up(
    tally: Tally, scored: Scored, choices: Ints, losses: Floats, start: int, end: int
) -> None:
    """Count events that share a pane and a block. In one loop, the sums' latencies overlap."""
    counts, pane = tally.by_class[tally.pane], tally.sums[tally.pane]
    block = tally.blocks[tally.events // tally.block_size]
    total, wrong, loss, judged = pane[WEIGHT], pane[WRONG], pane[LOSS], pane[JUDGED]
    b_total, b_wrong, b_loss, b_judged = block[WEIGHT], block[WRONG], block[LOSS], block[JUDGED]
    errors, repeats, was_wrong = 0, 0, tally.was_wrong
    for i in range(start, end):
        weight, is_wrong = scored.weights[i], scored.truth[i] != choices[i]
        scored.count_classes(counts, i, choices[i])
        errors, repeats, was_wrong = errors + is_wrong, repeats + (is_wrong & was_wrong), is_wrong
        total, b_total = total + weight, b_total + weight
        wrong, b_wrong = wrong + weight * is_wrong, b_wrong + weight * is_wrong
        if len(losses) and losses[i] >= 0:
            loss, b_loss = loss + weight * losses[i], b_loss + weight * losses[i]
            judged, b_judged = judged + weight, b_judged + weight
    pane[WEIGHT], pane[WRONG], pane[LOSS], pane[JUDGED] = total, wrong, loss, judged
    block[WEIGHT], block[WRONG], block[LOSS], block[JUDGED] = b_total, b_wrong, b_loss, b_judged
    pane[ERRORS] += errors
    pane[REPEATS] += repeats
    tally.was_wrong = was_wrong


@kernel
def _count(
    tally: Tally,
    scored: Scored,
    choices: Ints,
    losses: Floats,
    out: FloatMatrix,
    panes: FloatMatrix,
) -> None:
    start = 0
    for window in range(len(scored.ends) + 1):
        end = scored.ends[window] if window < len(scored.ends) else len(choices)
        while start < end:
            block = tally.next_block()
            stop = min(end, start + (block + 1) * tally.block_size - tally.events)
            _add_up(tally, scored, choices, losses, start, stop)
            tally.events += stop - start
            start = stop
        if window < len(scored.ends):
            for k in range(SUMS):
                panes[window, k] = tally.sums[tally.pane, k]
            tally.close(scored.panes[window])
            by_class, sums = tally.window_by_class, tally.window_sums
            scored.measure(by_class, sums, tally.closed_by_class, out[window])
