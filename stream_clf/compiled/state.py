"""Named numbers and arrays that Python and compiled code share without copying."""

import ctypes
import inspect
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias, get_args, get_origin

import numpy as np
from numpy.typing import NDArray


class ArrayKind(NamedTuple):
    dtype: str
    ndim: int


Floats: TypeAlias = Annotated[NDArray[np.float64], ArrayKind("float64", 1)]
FloatMatrix: TypeAlias = Annotated[NDArray[np.float64], ArrayKind("float64", 2)]
FloatCube: TypeAlias = Annotated[NDArray[np.float64], ArrayKind("float64", 3)]
Ints: TypeAlias = Annotated[NDArray[np.int64], ArrayKind("int64", 1)]
IntMatrix: TypeAlias = Annotated[NDArray[np.int64], ArrayKind("int64", 2)]
Bytes: TypeAlias = Annotated[NDArray[np.uint8], ArrayKind("uint8", 1)]

Axis: TypeAlias = str
"""Names a dimension that several arrays share, so that they grow together."""


class Shape(NamedTuple):
    axes: tuple[Axis | int, ...]
    fill: float
    saved: bool


def array(*axes: Axis | int, fill: float = 0) -> Any:
    """Declare an array field by its dimensions. A named axis is empty until `resize`."""
    return Shape(axes, fill, saved=True)


def scratch(*axes: Axis | int, fill: float = 0) -> Any:
    """Declare a field that is never saved: an array like `array`, or a number if no axes."""
    return Shape(axes, fill, saved=False)


class Field(NamedTuple):
    word: int
    kind: Any  # int, float, bool, an ArrayKind, or State
    shape: Shape


class Signature(NamedTuple):
    """What compiled code must know of a state: its class, and those of the states it holds."""

    cls: type["State"]
    parts: tuple[tuple[str, "Signature"], ...]

    def __str__(self) -> str:
        parts = ",".join(str(part) for _, part in self.parts)
        return f"{self.cls.__module__}.{self.cls.__qualname__}({parts})"


class State:
    """A record whose annotated fields are numbers, arrays or other states.

    Compiled code gets it by reference: it may call its `@compiled` methods, assign its numbers
    and write into its arrays. Only Python replaces an array, and never during a kernel's run.
    Attributes that no class body annotates stay on the Python side and are not saved.
    """

    fields: ClassVar[dict[str, Field]] = {}
    word_count: ClassVar[int] = 0
    _defaults: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        cls.fields, cls._defaults = dict(cls.fields), dict(cls._defaults)
        for name, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if getattr(annotation, "__origin__", None) is not ClassVar:
                cls._declare(name, annotation, cls.__dict__.get(name))

    @classmethod
    def _declare(cls, name: str, annotation: Any, declared: Any) -> None:
        kind = get_args(annotation)[1] if get_origin(annotation) is Annotated else annotation
        is_array = isinstance(kind, ArrayKind)
        if not is_array and kind not in (int, float, bool):
            kind = State
        if isinstance(declared, Shape):
            shape = declared
        else:
            shape = Shape((0,) * kind.ndim if is_array else (), 0, saved=True)
            if declared is not None:
                cls._defaults[name] = declared
        # A subclass may narrow the annotation of a state that it inherits.
        word = cls.fields[name].word if name in cls.fields else cls.word_count
        cls.word_count = max(cls.word_count, word + 1 + (kind.ndim if is_array else 0))
        cls.fields[name] = field = Field(word, kind, shape)
        setattr(cls, name, _accessor(name, field))

    def __init__(self, **values: Any) -> None:
        self._allocate()
        for name, field in self.fields.items():
            if isinstance(field.kind, ArrayKind) and name not in values:
                sizes = [axis if isinstance(axis, int) else 0 for axis in field.shape.axes]
                setattr(self, name, _filled(sizes, field))
        for name, value in (self._defaults | values).items():
            if name not in self.fields:
                raise TypeError(f"{type(self).__name__} has no field {name!r}")
            setattr(self, name, value)

    def _allocate(self) -> None:
        words = (ctypes.c_int64 * max(self.word_count, 1))()
        self.address = ctypes.addressof(words)
        self.int_words = memoryview(words).cast("B").cast("q")
        self.float_words = memoryview(words).cast("B").cast("d")
        self._held: dict[str, Any] = {}

    def signature(self) -> Signature:
        return Signature(type(self), tuple((n, part.signature()) for n, part in self._parts()))

    def _parts(self) -> Iterator[tuple[str, "State"]]:
        return ((n, self._held[n]) for n, field in self.fields.items() if field.kind is State)

    def arrays_along(self, axis: Axis) -> Iterator[tuple["State", str, Field]]:
        """Each array with this axis, here and in the states held here, as (owner, name, field)."""
        for name, field in self.fields.items():
            if field.kind is State:
                yield from self._held[name].arrays_along(axis)
            elif axis in field.shape.axes:
                yield self, name, field

    def resize(self, axis: Axis, size: int) -> None:
        """Give `axis` a new size in every array that has it, keeping what fits."""
        for owner, name, field in self.arrays_along(axis):
            old = owner._held[name]
            sizes = [size if a == axis else old.shape[i] for i, a in enumerate(field.shape.axes)]
            new = _filled(sizes, field)
            shared = tuple(slice(min(pair)) for pair in zip(old.shape, sizes, strict=True))
            new[shared] = old[shared]
            setattr(owner, name, new)

    def rearrange(self, axis: Axis, sources: NDArray[np.int64]) -> None:
        """Put at position `i` of `axis` what stood at `sources[i]`, or the fill for -1."""
        for owner, name, field in self.arrays_along(axis):
            values = owner._held[name]
            for dimension in (i for i, a in enumerate(field.shape.axes) if a == axis):
                old, sizes = values, list(values.shape)
                sizes[dimension] = len(sources)
                values = _filled(sizes, field)
                if old.size:
                    old.take(sources, dimension, out=values, mode="wrap")
                    values[(slice(None),) * dimension + (sources < 0,)] = field.shape.fill
            setattr(owner, name, values)

    def snapshot(self) -> dict[str, Any]:
        """The saved fields as nested plain data. Its arrays are the live ones, not copies."""
        return {
            name: self._held[name].snapshot() if field.kind is State else getattr(self, name)
            for name, field in self.fields.items()
            if field.shape.saved
        }

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Take on copies of a snapshot's values. Scratch arrays follow the saved axes."""
        sizes: dict[Axis | int, int] = {}
        self._copy_in(snapshot, sizes)
        self._fit_scratch(sizes)

    def _copy_in(self, snapshot: Mapping[str, Any], sizes: dict[Axis | int, int]) -> None:
        for name, field in self.fields.items():
            if not field.shape.saved:
                continue
            value = snapshot[name]
            if field.kind is State:
                self._held[name]._copy_in(value, sizes)
                continue
            if isinstance(field.kind, ArrayKind):
                for axis, size in zip(field.shape.axes, value.shape, strict=True):
                    expected = sizes.setdefault(axis, size) if isinstance(axis, str) else axis
                    if axis and size != expected:
                        raise ValueError(f"{name} has {size} {axis}, not {expected}")
                copy = _filled(list(value.shape), field)
                copy[...] = value
                value = copy
            setattr(self, name, value)

    def _fit_scratch(self, sizes: dict[Axis | int, int]) -> None:
        for name, field in self.fields.items():
            if field.kind is State:
                self._held[name]._fit_scratch(sizes)
            elif not field.shape.saved and field.shape.axes:
                now = zip(field.shape.axes, self._held[name].shape, strict=True)
                setattr(self, name, _filled([sizes.get(axis, size) for axis, size in now], field))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._rebuilt, ({name: getattr(self, name) for name in self.fields},)

    @classmethod
    def _rebuilt(cls, values: dict[str, Any]) -> Self:
        state = cls.__new__(cls)
        State.__init__(state, **values)
        return state


def _accessor(name: str, field: Field) -> property:
    word, kind = field.word, field.kind

    def set_float(state: State, value: float) -> None:
        state.float_words[word] = value

    def set_int(state: State, value: int) -> None:
        state.int_words[word] = int(value)

    def set_state(state: State, value: State) -> None:
        state._held[name] = value
        state.int_words[word] = value.address

    def set_array(state: State, value: NDArray[Any]) -> None:
        value = state._held[name] = np.ascontiguousarray(value, kind.dtype)
        if value.ndim != kind.ndim:
            raise TypeError(f"{name} takes {kind.ndim} dimensions, not {value.ndim}")
        for offset, number in enumerate((address_of(value), *value.shape), word):
            state.int_words[offset] = number

    if kind is float:
        return property(lambda state: state.float_words[word], set_float)
    if kind in (int, bool):
        return property(lambda state: kind(state.int_words[word]), set_int)
    return property(lambda state: state._held[name], set_state if kind is State else set_array)


def address_of(values: NDArray[Any]) -> int:
    return values.ctypes.data


def _filled(sizes: list[int], field: Field) -> NDArray[Any]:
    values = np.zeros(sizes, field.kind.dtype)
    if values.size >= 8:
        # Lanes that straddle two cache lines load and store at half the speed.
        padded = np.zeros(values.size + 64 // values.itemsize, values.dtype)
        start = -address_of(padded) % 64 // values.itemsize
        values = padded[start : start + values.size].reshape(sizes)
    if field.shape.fill:
        values.fill(field.shape.fill)
    return values
