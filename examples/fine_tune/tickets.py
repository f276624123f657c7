"""Made-up support tickets, each with the team that should get it. Validation has complaints of its own."""

import csv
from pathlib import Path

COMPLAINTS = {
    "account": [
        *("I forgot my password", "I cannot log in", "the sign-in code never works"),
        *("I want to change my username", "my account is locked", "please delete my profile"),
        *("someone else has signed in as me", "the password reset link has expired"),
        *("two-factor login keeps failing", "I lost access to my profile", "my login is rejected"),
    ],
    "billing": [
        *("I was charged twice", "the invoice is wrong", "I want a refund", "my card was declined"),
        *("the price went up", "there is a fee that I do not know", "I need a receipt", "the payment failed"),
        *("you billed me too much", "the tax on my bill is too high", "I want my money back"),
    ],
    "delivery": [
        *("my parcel is late", "the package never arrived", "the courier went to the wrong house"),
        *("the box came crushed", "tracking has not moved for days", "when will it ship"),
        *("the driver left it in the rain", "my order is stuck at the depot"),
        *("the shipment was lost", "nobody delivered my box", "the parcel went to a neighbour"),
    ],
}
FORMS = ["{}.", "Hello, {}.", "Please help: {}!", "Since Monday, {}."]


def write_data(folder: Path) -> None:
    for channel, part in (("train", slice(8)), ("validation", slice(8, None))):
        rows = [
            (team, form.format(text))
            for team, texts in COMPLAINTS.items()
            for text in texts[part]
            for form in FORMS
        ]
        (folder / channel).mkdir(parents=True, exist_ok=True)
        with (folder / channel / "tickets.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("team", "text"), *rows])
