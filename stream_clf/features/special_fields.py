"""Finds the role of a field in compiled code, as `Roles.of` does in Python."""

from collections.abc import Mapping

import numpy as np

from ..compiled import Bytes, Ints, State, compiled
from .keys import field_keys, key_of
from .roles import DROP
from .texts import Texts

_DOT = ord(".")


class SpecialFields(State):
    keys: Ints
    sizes: Ints
    roles: Ints

    def __init__(self, roles: Mapping[str, int], exact: int = 0) -> None:
        """The first `exact` fields do not cover dotted names that begin with theirs."""
        names = Texts.of(roles)
        sizes = np.diff(names.offsets)
        sizes[:exact] = -1
        super().__init__(keys=field_keys(names), sizes=sizes, roles=list(roles.values()))

    @compiled
    def find(self, name: Bytes, key: int, inherited: int) -> tuple[int, int]:
        """A field's role, and its own place among these fields or -1."""
        role, nearest = inherited, -1
        for i in range(len(self.keys)):
            size = self.sizes[i]
            if self.keys[i] == key:
                return DROP if inherited == DROP else self.roles[i], i
            is_dotted = nearest < size < len(name) and name[size] == _DOT
            if is_dotted and inherited != DROP and key_of(name, 0, size) == self.keys[i]:
                role, nearest = self.roles[i], size
        return role, -1
