"""Makes up a log of card payments, and another of the labels that come for some of them later."""

import math
import random
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

Row = dict[str, Any]

HOUR, DAY = 3600, 86400
DAYS = 45
HONEST_PER_DAY = 800
BURSTS = 36
LONE_FRAUDS = 260
CONFIRMED_SHARE = 0.1

_START = int(datetime(2025, 3, 1, tzinfo=UTC).timestamp())
_USUAL_AMOUNTS = {
    "groceries": 35,
    "fuel": 50,
    "dining": 28,
    "clothing": 70,
    "travel": 260,
    "electronics": 190,
    "games": 18,
    "gift_cards": 60,
}
_COUNTRIES = {"US": 46, "GB": 14, "DE": 12, "FR": 9, "BR": 6, "IN": 6, "JP": 4, "AU": 3}
_MERCHANTS = [(f"m{i:03}", list(_USUAL_AMOUNTS)[i % len(_USUAL_AMOUNTS)]) for i in range(120)]


class Payment(NamedTuple):
    second: float
    fields: Row
    is_fraud: bool


class Logs(NamedTuple):
    payments: list[Row]
    labels: list[Row]
    labelled: list[Row]
    """The payments with the label that hindsight gives each."""


def generate(seed: int = 7) -> Logs:
    rng = random.Random(seed)
    made = [*_honest(rng), *_lone_frauds(rng), *(p for _ in range(BURSTS) for p in _burst(rng))]
    made.sort(key=lambda payment: payment.second)
    logs = Logs([], [], [])
    for number, (second, fields, is_fraud) in enumerate(made):
        row = {"id": f"p{number:05}", "time": _timestamp(second), **fields}
        logs.payments.append(row)
        label = "fraud" if is_fraud else "ok"
        logs.labelled.append(row | {"label": label})
        if is_fraud or rng.random() < CONFIRMED_SHARE:
            known = _timestamp(second + _wait_for_label(rng, is_fraud))
            logs.labels.append({"id": row["id"], "time": known, "label": label})
    logs.labels.sort(key=lambda row: row["time"])
    return logs


def _wait_for_label(rng: random.Random, is_fraud: bool) -> float:
    """A chargeback takes days. A customer who is asked to confirm a payment answers in hours."""
    if is_fraud:
        return min(rng.lognormvariate(math.log(1.5 * DAY), 0.6), 4.9 * DAY)
    return rng.uniform(60, 12 * HOUR)


def _honest(rng: random.Random) -> Iterator[Payment]:
    for _ in range(DAYS * HONEST_PER_DAY):
        second = rng.randrange(DAYS) * DAY + rng.gauss(15 * HOUR, 4.5 * HOUR) % DAY
        yield Payment(second, _ordinary_fields(rng, second), is_fraud=False)


def _lone_frauds(rng: random.Random) -> Iterator[Payment]:
    """Fraud that looks alike throughout: large, hurried, on a young account."""
    for _ in range(LONE_FRAUDS):
        second = rng.uniform(0, DAYS * DAY)
        fields = _ordinary_fields(rng, second)
        fields["amount"] = round(fields["amount"] * rng.uniform(1.5, 6), 2)
        fields["account_days"] = int(rng.expovariate(1 / 90))
        fields["attempts"] = rng.choice((1, 2, 3, 4))
        fields["card_check"] = rng.choice(("pass", "fail", None))
        yield Payment(second, fields, is_fraud=True)


def _burst(rng: random.Random) -> Iterator[Payment]:
    """A ring works one merchant from one country for some hours, then is gone."""
    start, length = rng.uniform(0, (DAYS - 1) * DAY), rng.uniform(3 * HOUR, 16 * HOUR)
    merchant, category = rng.choice(_MERCHANTS)
    country = rng.choice(list(_COUNTRIES))
    for _ in range(rng.randint(8, 30)):
        second = start + rng.uniform(0, length)
        fields = _ordinary_fields(rng, second)
        fields |= {"merchant": merchant, "category": category, "country": country}
        fields["channel"] = rng.choice(("web", "app"))
        fields["card_check"] = rng.choice(("pass", "pass", "fail", None))
        fields["attempts"] = rng.choice((1, 1, 2, 3))
        yield Payment(second, fields, is_fraud=True)


def _ordinary_fields(rng: random.Random, second: float) -> Row:
    # The drift: customers move to the app, and prices jump two thirds of the way through.
    progress = second / (DAYS * DAY)
    channel = rng.choices(("store", "web", "app"), (5 - 3 * progress, 3, 1 + 5 * progress))[0]
    merchant, category = rng.choice(_MERCHANTS)
    usual = _USUAL_AMOUNTS[category] * (1.4 if progress > 2 / 3 else 1)
    return {
        "amount": round(rng.lognormvariate(math.log(usual), 0.7), 2),
        "merchant": merchant,
        "category": category,
        "country": rng.choices(list(_COUNTRIES), list(_COUNTRIES.values()))[0],
        "channel": channel,
        "card_check": rng.choices(("pass", "fail", None), (90, 2, 8))[0],
        "attempts": rng.choices((1, 2, 3), (90, 8, 2))[0],
        "account_days": None if rng.random() < 0.06 else int(rng.expovariate(1 / 700)),
    }


def _timestamp(second: float) -> str:
    return datetime.fromtimestamp(_START + int(second), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
