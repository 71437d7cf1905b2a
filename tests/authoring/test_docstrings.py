import json

import pytest

from surefoot import tool
from surefoot.authoring.tools import implementation_of


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    amount: in cents",
        "Args:\n    amount (int): Paid\n        in cents",
        "Args:\n    amount\uff1ain cents",
        "Args:\n    order: Its id.\n    amount - in cents",
        "Args:\n    amuont: in cents",
        "Args:\n    order, amount: in cents",
        "Args:\n    - `amount`: in cents",
        "Args:\n    amount (in cents, never in dollars)",
        ":param amount: in cents\n:type amount: int",
        ":param amount in cents",
    ],
)
def test_what_is_written_about_an_argument_reaches_the_model_once(section):
    def pay(order: str, amount: int): ...

    pay.__doc__ = f"Pay it.\n\n{section}\n"
    card = implementation_of(tool(pay)).definition()
    assert (card.description + json.dumps(card.parameters)).count("in cents") == 1
