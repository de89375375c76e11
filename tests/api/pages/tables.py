"""Small tables whose reports have sections of their own."""

from datetime import date, timedelta

import numpy as np
import polars as pl


def sales(n_days=400):
    """Saturdays sell most, and the level wanders, so later days are harder than OOB suggests."""
    random = np.random.default_rng(0)
    days = [date(2023, 1, 2) + timedelta(day) for day in range(n_days)]
    level = np.cumsum(random.normal(0.2, 2, n_days))
    amounts = 100 + level + 40 * (np.arange(n_days) % 7 == 5) + random.normal(0, 1, n_days)
    return pl.DataFrame({"day": days, "price": random.random(n_days), "sales": amounts})


def messages(n_rows=300):
    """Spam says `prize`."""
    random = np.random.default_rng(0)
    words = [
        "see",
        "you",
        "at",
        "home",
        "later",
        "today",
        "the",
        "bus",
        "was",
        "late",
        "call",
        "me",
    ]
    is_spam = random.random(n_rows) < 0.3
    texts = [" ".join([*random.choice(words, 9), "prize" if spam else "now"]) for spam in is_spam]
    return pl.DataFrame({"message": texts, "label": np.where(is_spam, "spam", "ham")})


def payments(n_rows=3_000):
    """Fraud sorts first, is rare, and is never likelier than not."""
    random = np.random.default_rng(0)
    risk = random.integers(0, 4, n_rows)
    status = np.where(random.random(n_rows) < 0.005 + 0.02 * risk**2, "fraud", "ok")
    ids = [f"payment-{row}" for row in range(n_rows)]
    return pl.DataFrame({"payment_id": ids, "risk": risk, "status": status})
