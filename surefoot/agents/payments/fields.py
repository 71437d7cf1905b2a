"""The field types of the payments API, and a parser for amounts in a sentence."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, Field

Amount = Annotated[
    Decimal,
    Field(gt=0, max_digits=14, decimal_places=2),
    AfterValidator(lambda amount: amount.quantize(Decimal("0.01"))),
]
# An id goes into URLs and `once` keys, so it must have one spelling.
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]

# A number must not be followed by digits or a letter, so "1.200,50", "12.345" and "$5k" are never misread.
_NUMBER = r"(?<![\w.,-])(\d{1,3}(?:,\d{3})+(?:\.\d{1,2})?|\d{1,12}(?:\.\d{1,2})?)(?![.,]?\d|\w)"
_AMOUNT = re.compile(
    rf"(?:[$€£]|\bUSD|\bEUR) ?{_NUMBER}|{_NUMBER}(?: ?(?:USD|EUR|dollars|euros)\b|(?<=\.\d\d))", re.IGNORECASE
)


def amounts_in(text: str) -> list[Decimal]:
    """The distinct amounts in the text. A number needs a currency or two decimals, unless it is the whole text."""
    whole = re.fullmatch(_NUMBER, text.strip())
    spelled = [whole[1]] if whole else [match[1] or match[2] for match in _AMOUNT.finditer(text)]
    return list(dict.fromkeys(Decimal(number.replace(",", "")) for number in spelled))
