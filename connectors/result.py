"""What a run returns in Python."""

from typing import Any

from stream_clf.engine import Engine
from stream_clf.errors import UsageError, suggestion

_NESTED = (dict, list)


class Figures(dict[str, Any]):
    """A dict whose items are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no {name!r}{suggestion(name, self)}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Result(Figures):
    """The object that `--json` prints, with the trained models. Printing it shows the tables."""

    def __init__(self, summary: dict[str, Any], engine: Engine) -> None:
        super().__init__({name: _with_attributes(value) for name, value in summary.items()})
        self.engine = engine

    @property
    def trained(self) -> dict[str, Any]:
        """The models by name."""
        return self.engine.models

    @property
    def model(self) -> Any:
        """The trained model, of a run that had one."""
        if len(self.trained) > 1:
            raise UsageError(
                f"there are several models; take one of {list(self.trained)} from .trained"
            )
        [model] = self.trained.values()
        return model

    @property
    def scores(self) -> dict[str, Figures]:
        """The figures of each model and baseline, by name."""
        return {figures["name"]: figures for figures in (*self["baselines"], *self["models"])}

    @property
    def findings(self) -> list[str]:
        """What looks wrong with the fields, then the notes."""
        health = self["field_health"]["findings"]
        return [*(finding["message"] for finding in health), *self["notes"]]

    def history(self) -> dict[str, Any]:
        """The windows' metrics over time, as `Engine.history` gives them."""
        return self.engine.history()

    def __repr__(self) -> str:
        from .cli.summary import summary_text

        return summary_text(self, self.history())


def _with_attributes(value: Any) -> Any:
    if isinstance(value, dict):
        figures = Figures(value)
        for name, item in value.items():
            if isinstance(item, _NESTED):
                figures[name] = _with_attributes(item)
        return figures
    is_nested = isinstance(value, list) and value and isinstance(value[0], dict)
    return list(map(_with_attributes, value)) if is_nested else value
