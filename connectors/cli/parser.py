"""An argument parser that takes declared options, and answers a mistake in one line."""

import argparse
import re
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

from stream_clf.errors import UsageError, suggestion

from ..declared import Options, flag


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, summary: str, examples: str | None = None) -> None:
        super().__init__(
            prog,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=examples,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def add_options(self, options: type[Options], only: Collection[str] = ()) -> None:
        """`options.of(arguments)` then reads them back."""
        groups: dict[str, Any] = {}
        for name, default, option in options.declared():
            if only and name not in only:
                continue
            if option.group not in groups:
                groups[option.group] = self.add_argument_group(option.group)
            kind = {"action": "append" if default == () else "store", "metavar": option.metavar}
            groups[option.group].add_argument(
                flag(name),
                help=option.help.replace("%", "%%"),
                **(kind if option.metavar else {"action": "store_true"}),
            )

    def add_files(self) -> None:
        self.add_argument(
            "files", nargs="+", metavar="FILE", help="logs to read in turn; - is standard input"
        )

    def add_json_switch(self) -> None:
        self.add_argument("--json", action="store_true", help="print one JSON object, not tables")

    def parse(self, words: Sequence[str]) -> dict[str, Any]:
        """The arguments by name."""
        positionals = [action for action in self._actions if not action.option_strings]
        forms = {None: "{}", "?": "[{}]", "+": "{}...", "*": "[{}...]"}
        shown = [forms[each.nargs].format(each.metavar or each.dest) for each in positionals]  # type: ignore[index]
        self.usage = " ".join(["%(prog)s", *shown, "[options]"])
        for word in words[: words.index("--")] if "--" in words else words:
            name = word.partition("=")[0]
            if re.match(r"--|-[a-zA-Z]", name) and name not in self._option_string_actions:
                cure = suggestion(name, self._option_string_actions) or f"; see {self.prog} --help"
                raise UsageError(f"there is no option {name}{cure}")
        return vars(self.parse_intermixed_args(words))

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")
