"""Which fields are read in another way than their values suggest."""

import dataclasses
from collections.abc import Iterable

BY_VALUE, CATEGORICAL, TEXT, DROP = range(4)


@dataclasses.dataclass(frozen=True)
class Roles:
    """Fields by dotted name. A role also covers all that is nested in its field."""

    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.categorical or self.text or self.drop)

    def by_field(self) -> dict[str, int]:
        named = {CATEGORICAL: self.categorical, TEXT: self.text, DROP: self.drop}
        return {field: role for role, fields in named.items() for field in fields}

    def of(self, field: str) -> int:
        roles = self.by_field()
        while roles and field not in roles and "." in field:
            field = field.rpartition(".")[0]
        return roles.get(field, BY_VALUE)


ROLE_NAMES = tuple(field.name for field in dataclasses.fields(Roles))


def field_names(fields: object) -> tuple[str, ...]:
    """None, one name or several, as a tuple."""
    if fields is None:
        return ()
    several = isinstance(fields, Iterable) and not isinstance(fields, str)
    return tuple(map(str, fields)) if several else (str(fields),)  # type: ignore[call-overload]
