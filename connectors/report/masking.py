"""Keeps secrets out of a report, which people pass around."""

import re
import shlex
from collections.abc import Sequence

MASK = "***"

_SECRET = r"(?:passw|passphrase|secret|token|credential|jaas|oauth|(?:pass|pwd|auth|key)(?![a-z]))"
_SECRET_OPTION = re.compile(rf"--[\w-]*?{_SECRET}[\w-]*", re.IGNORECASE)
# The value runs to the end of the word, since a password may hold any separator.
_SECRET_SETTING = re.compile(rf"({_SECRET}[\w.-]*[\"']?\s*[=:]).+", re.IGNORECASE | re.DOTALL)
_USER = re.compile(r"(?<=://).*@|^[^:/=]+:[^/].*@", re.DOTALL)
_QUERY = re.compile(r"(://[^?]*\?).+", re.DOTALL)


def masked_command(words: Sequence[str]) -> str:
    """The command as a shell takes it, with each option at the start of a line."""
    shown = []
    for before, word in zip(["", *words], map(str, words), strict=False):
        is_secret = _SECRET_OPTION.fullmatch(str(before)) and not word.startswith("--")
        masked = MASK if is_secret else _SECRET_SETTING.sub(rf"\1{MASK}", _masked_url(word))
        shown.append(("\\\n  " if word.startswith("--") else "") + shlex.quote(masked))
    return " ".join(shown)


def masked_urls(sentence: str) -> str:
    return " ".join(_masked_url(word) if "://" in word else word for word in sentence.split(" "))


def _masked_url(word: str) -> str:
    # An @ in a query would otherwise leave the rest of that query in sight.
    if re.search(r"://.*\?.*@", word, re.DOTALL):
        return f"{word.partition('://')[0]}://{MASK}"
    return _QUERY.sub(rf"\1{MASK}", _USER.sub(f"{MASK}@", word))
