"""Small sample logs. README.md in this folder says what each holds and where it comes from."""

from pathlib import Path

FOLDER = Path(__file__).parent


def samples() -> list[Path]:
    """The path of every sample log."""
    return sorted(FOLDER.glob("*.gz"))
