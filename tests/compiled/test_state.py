import copy

import numpy as np
import pytest

from stream_clf.compiled import FloatMatrix, Floats, State, array, compiled, kernel, scratch
from stream_clf.compiled.exponential import exp
from stream_clf.compiled.image import Mould
from stream_clf.compiled.lanes import WIDTH, lanes, last, maximum, sqrt, sums_before, total, where


class Sums(State):
    calls: int
    factor: float = 2.0
    sums: Floats = array("things", fill=1)
    pairs: FloatMatrix = array("things", "things")
    spare: Floats = scratch("things")

    @compiled
    def add(self, at, values):
        self.sums[at] += where(values > 0, sqrt(abs(values)), maximum(values, -1.0)) * self.factor
        return total(self.sums[at])


class Holder(State):
    inner: Sums
    last: float


@kernel
def add_all(holder, values):
    for start in range(0, len(values), WIDTH):
        holder.last = holder.inner.add(lanes(start), values[lanes(start)])
    holder.last += holder.inner.add(0, 4.0)
    holder.inner.calls += 1
    return holder.inner.calls


@kernel
def exponentiate(values):
    for start in range(0, len(values), WIDTH):
        values[lanes(start)] = exp(values[lanes(start)])


def holder_of(size):
    holder = Holder(inner=Sums())
    holder.resize("things", size)
    return holder


def test_compiled_code_does_what_the_python_says():
    values, fast, slow = np.linspace(-3, 3, 16), holder_of(16), holder_of(16)
    assert add_all(fast, values) == add_all.function(slow, values) == 1
    assert fast.inner.sums.tolist() == slow.inner.sums.tolist()
    assert fast.last == pytest.approx(slow.last)


def test_copies_and_restored_states_stand_alone():
    original, restored = holder_of(8), holder_of(0)
    copied = copy.deepcopy(original)
    restored.restore(original.snapshot())
    assert [add_all(state, np.ones(8)) for state in (copied, restored)] == [1, 1]
    assert (original.inner.calls, original.inner.sums.sum(), len(restored.inner.spare)) == (0, 8, 8)


@pytest.mark.parametrize("size", [0, 3, 8, 101])
def test_a_state_cast_from_its_image_has_the_same_bits_and_stands_alone(size):
    original, mould = holder_of(size), Mould(holder_of(0))
    original.last, original.inner.pairs[::7] = 2.5, np.random.default_rng(0).normal(size=size)
    original.inner.pairs[1::7], original.inner.spare[:] = -0.0, 9
    image = mould.image_of(original)
    assert image["lines"].nbytes < original.inner.pairs.nbytes / 2 + 1024
    cast = mould.cast(image)
    assert (cast.last, cast.inner.spare.tolist()) == (2.5, [0] * size)
    assert cast.inner.pairs.tobytes() == original.inner.pairs.tobytes()
    cast.resize("things", 104)
    assert add_all(cast, np.ones(8)) == 1
    assert (original.inner.calls, original.inner.sums.sum()) == (0, size)


def test_arrays_on_one_axis_move_together():
    sums = holder_of(2).inner
    sums.sums[:], sums.pairs[:] = [5, 6], [[1, 2], [3, 4]]
    sums.rearrange("things", np.array([1, -1, 0]))
    assert sums.sums.tolist() == [6, 1, 5]
    assert sums.pairs.tolist() == [[4, 0, 3], [0, 0, 0], [2, 0, 1]]
    with pytest.raises(ValueError, match="pairs"):
        sums.restore(sums.snapshot() | {"sums": np.zeros(2)})


def test_exp_is_accurate_and_saturates():
    exponents = np.append(np.linspace(-700, 700, 8004), [-1e3, 1e3, -np.inf, np.inf])
    values = exponents.copy()
    exponentiate(values)
    np.testing.assert_allclose(values[:-4], np.exp(exponents[:-4]), rtol=1e-14)
    assert values[-4:].tolist() == [0, np.inf, 0, np.inf]


@kernel
def running_sums(values, sums):
    carried = 0.0
    for start in range(0, len(values), WIDTH):
        sums[lanes(start)] = before = carried + sums_before(values[lanes(start)])
        carried = last(before + values[lanes(start)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_running_sums_of_singles_and_doubles(dtype):
    values, sums = np.random.default_rng(0).random(24, dtype), np.empty(24)
    running_sums(values, sums)
    assert sums + values == pytest.approx(np.cumsum(values, dtype=float), rel=1e-14)


def test_code_that_needs_numbas_runtime_is_refused():
    @kernel
    def complain(value):
        if value:
            raise ValueError("no")

    with pytest.raises(TypeError, match="may not allocate, raise"):
        complain(1)
