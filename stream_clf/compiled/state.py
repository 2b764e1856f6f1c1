"""Named numbers and arrays that Python and compiled code share without copying."""

import ctypes
import functools
import inspect
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeAlias, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64
"""Arrays start on one: lanes that straddle two load and store at half the speed."""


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
    used: str = ""


def array(*axes: Axis | int, fill: float = 0, used: str = "") -> Any:
    """Declare an array field by its dimensions. A named axis is empty until `resize`.

    If the field `used` says how long the part in use is, an image keeps only that.
    """
    return Shape(axes, fill, True, used)


def scratch(*axes: Axis | int, fill: float = 0) -> Any:
    """Declare a field that is never saved: an array like `array`, or a number if no axes."""
    return Shape(axes, fill, saved=False)


class Field(NamedTuple):
    word: int
    kind: Any  # int, float, bool, an ArrayKind, or State
    shape: Shape


Change: TypeAlias = Callable[[NDArray[Any], Field], NDArray[Any]]


class Signature:
    """What compiled code must know of a state: its class, and those of the states it holds."""

    # Goes up whenever a state comes to hold another kind of part, which outdates its holders'.
    epoch = 0

    def __init__(self, cls: type["State"], parts: tuple[tuple[str, "Signature"], ...]) -> None:
        self.cls, self.parts = cls, parts

    def __str__(self) -> str:
        parts = ",".join(str(part) for _, part in self.parts)
        return f"{self.cls.__module__}.{self.cls.__qualname__}({parts})"


# Equal signatures are one object, and so are quick to compare.
_signature_of: Any = functools.cache(Signature)


class State:
    """A record whose annotated fields are numbers, arrays or other states.

    Compiled code gets it by reference: it may call its `@compiled` methods, assign its numbers
    and write into its arrays. Only Python replaces an array, and never during a kernel's run.
    Attributes that no class body annotates stay on the Python side and are not saved.
    """

    fields: ClassVar[dict[str, Field]] = {}
    word_count: ClassVar[int] = 0
    own_axes: ClassVar[tuple[Axis, ...]] = ()
    """Axes that this state and its parts do not share with the rest of an image."""
    _defaults: ClassVar[dict[str, Any]] = {}
    _part_names: ClassVar[list[str]] = []
    _blank: ClassVar[tuple[bytes, dict[str, Any], list[str]]]

    def __init_subclass__(cls) -> None:
        cls.fields, cls._defaults = dict(cls.fields), dict(cls._defaults)
        for name, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if getattr(annotation, "__origin__", None) is not ClassVar:
                cls._declare(name, annotation, cls.__dict__.get(name))
        cls._part_names = [name for name, field in cls.fields.items() if field.kind is State]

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
        cls = type(self)
        if "_blank" not in cls.__dict__:
            cls._blank = cls._make_blank()
        self._allocate(*cls._blank[:2])
        for name in cls._blank[2]:
            if name not in values:
                setattr(self, name, _filled(self._held[name].shape, self.fields[name]))
        for name, value in values.items():
            if name not in self.fields:
                raise TypeError(f"{cls.__name__} has no field {name!r}")
            setattr(self, name, value)

    @classmethod
    def _make_blank(cls) -> tuple[bytes, dict[str, Any], list[str]]:
        """A new state's words and arrays, and the names of those that are not empty."""
        blank = object.__new__(cls)
        blank._allocate(bytes(8 * max(cls.word_count, 1)), {})
        for name, field in cls.fields.items():
            if isinstance(field.kind, ArrayKind):
                sizes = [axis if isinstance(axis, int) else 0 for axis in field.shape.axes]
                setattr(blank, name, _filled(sizes, field))
        for name, value in cls._defaults.items():
            setattr(blank, name, value)
        return bytes(blank.int_words), blank._held, [n for n, a in blank._held.items() if a.size]

    def _allocate(self, content: bytes, held: dict[str, Any]) -> None:
        words = memoryview(bytearray(content))
        address = ctypes.addressof(ctypes.c_char.from_buffer(words))
        self._occupy(address, words.cast("q"), words.cast("d"), held.copy())

    def _occupy(
        self, address: int, ints: Any, floats: Any, held: dict[str, Any], block: Any = None
    ) -> None:
        """The arrays that are not `held` lie in `block`, and are viewed when Python first asks."""
        self.address, self.int_words, self.float_words = address, ints, floats
        self._held, self._block = held, block
        self._signed: tuple[int, Any] = (-1, None)

    def signature(self) -> Signature:
        if self._signed[0] != Signature.epoch:
            parts = tuple([(name, self._held[name].signature()) for name in self._part_names])
            self._signed = Signature.epoch, _signature_of(type(self), parts)
        signature: Signature = self._signed[1]
        return signature

    @classmethod
    @functools.cache
    def fields_along(cls, axis: Axis) -> dict[str, Field]:
        return {name: field for name, field in cls.fields.items() if axis in field.shape.axes}

    def change_axis(self, axis: Axis, change: Change) -> None:
        """Replace each array with this axis, here and in the states held here.

        A subclass extends this if one of its axes has to follow another.
        """
        for name in self._part_names:
            self._held[name].change_axis(axis, change)
        for name, field in self.fields_along(axis).items():
            setattr(self, name, change(getattr(self, name), field))

    def _with_parts(self) -> list["State"]:
        states = [self]
        for state in states:
            states += [state._held[name] for name in state._part_names]
        return states

    def all_or_nothing(self, change: Callable[[], None]) -> None:
        """Make a change. If it fails, take back the fields that it assigned, here and in parts.

        Otherwise Ctrl-C or a lack of memory could leave the arrays of one axis unequally long, and
        compiled code would write past the end of the shorter ones.
        """
        before = [(s, s.int_words.tobytes(), s._held.copy()) for s in self._with_parts()]
        try:
            change()
        except BaseException:
            for state, words, held in before:
                state.int_words.cast("B")[:], state._held = words, held
            raise

    def resize(self, axis: Axis, size: int) -> None:
        """Give `axis` a new size in every array that has it, keeping what fits."""

        def resized(old: NDArray[Any], field: Field) -> NDArray[Any]:
            if old.ndim == 1:
                new = _filled((size,), field)
                new[: len(old)] = old[:size]
                return new
            sizes = [size if a == axis else old.shape[i] for i, a in enumerate(field.shape.axes)]
            new, shared = _filled(sizes, field), tuple(map(slice, map(min, old.shape, sizes)))
            new[shared] = old[shared]
            return new

        self.change_axis(axis, resized)

    def rearrange(self, axis: Axis, sources: NDArray[np.int64], size: int = 0) -> None:
        """Put at position `i` of `axis` what stood at `sources[i]`, or the fill for -1.

        The axis gets the length of `sources`, or `size` if that is more.
        """
        gaps = np.flatnonzero(sources < 0)

        def rearranged(values: NDArray[Any], field: Field) -> NDArray[Any]:
            for dimension in (i for i, a in enumerate(field.shape.axes) if a == axis):
                old, sizes = values, list(values.shape)
                sizes[dimension] = max(len(sources), size)
                values = _filled(sizes, field)
                if old.size:
                    along = values.swapaxes(0, dimension)
                    along[: len(sources)] = old.take(sources, dimension).swapaxes(0, dimension)
                    along[gaps] = field.shape.fill
            return values

        self.change_axis(axis, rearranged)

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
                now = zip(field.shape.axes, getattr(self, name).shape, strict=True)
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
    dtype = np.dtype(getattr(kind, "dtype", None))
    pack_array = struct.Struct("q" * (1 + getattr(kind, "ndim", 0))).pack_into

    def set_float(state: State, value: float) -> None:
        state.float_words[word] = value

    def set_int(state: State, value: int) -> None:
        state.int_words[word] = int(value)

    def set_state(state: State, value: State) -> None:
        if name in state._held and state._held[name].signature() is not value.signature():
            Signature.epoch += 1
        state._held[name] = value
        state.int_words[word] = value.address

    def set_array(state: State, value: NDArray[Any]) -> None:
        value = state._held[name] = np.ascontiguousarray(value, dtype)
        if value.ndim != kind.ndim:
            raise TypeError(f"{name} takes {kind.ndim} dimensions, not {value.ndim}")
        pack_array(state.int_words, 8 * word, address_of(value), *value.shape)

    def get_array(state: State) -> Any:
        if name not in state._held:
            address, *shape = state.int_words[word : word + 1 + kind.ndim]
            offset = address - address_of(state._block)
            state._held.setdefault(name, np.ndarray(shape, dtype, state._block, offset))
        return state._held[name]

    if kind is float:
        return property(lambda state: state.float_words[word], set_float)
    if kind in (int, bool):
        return property(lambda state: kind(state.int_words[word]), set_int)
    if kind is State:
        return property(lambda state: state._held[name], set_state)
    return property(get_array, set_array)


def address_of(values: NDArray[Any]) -> int:
    """`values.ctypes.data` at a fifth of the cost: NumPy's C API fixes where an array keeps it."""
    return _WORD_AT(id(values) + object.__basicsize__).value


_WORD_AT = ctypes.c_int64.from_address


def aligned_zeros(sizes: Sequence[int], dtype: str) -> NDArray[Any]:
    padded = np.zeros(math.prod(sizes) + 16, dtype)
    return np.ndarray(sizes, padded.dtype, padded, -address_of(padded) % CACHE_LINE)


def _filled(sizes: Sequence[int], field: Field) -> NDArray[Any]:
    takes_lanes = field.kind.dtype.startswith("float") and math.prod(sizes) >= 8
    values = (aligned_zeros if takes_lanes else np.zeros)(sizes, field.kind.dtype)
    if field.shape.fill:
        values.fill(field.shape.fill)
    return values
