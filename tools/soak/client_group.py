"""What the soak's clients have in common, whichever protocol they speak."""

import random

from .ledger import Ledger
from .models import Questions
from .wire import Encoder


class ClientGroup:
    def __init__(
        self,
        address: str,
        encoder: Encoder,
        questions: Questions,
        ledger: Ledger,
        chance: random.Random,
    ) -> None:
        self._address = address
        self._encoder = encoder
        self._questions = questions
        self._ledger = ledger
        self._chance = chance
