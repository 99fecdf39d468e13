"""What an agent or a node demands of a masked round, whatever the coordinator's settings."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from fedmaas.errors import InputError
from fedmaas.privacy.terms import check_form
from fedmaas.rounds.messages import Refusal
from fedmaas.settings import Settings
from fedmaas.v1.rounds_pb2 import REFUSAL_REASON_INVALID, REFUSAL_REASON_TERMS, RoundTerms


def _checked(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", key := text.strip().lower()):
        raise ValueError("a key is the 64 hexadecimal digits that `fedmaas keeper-key` prints")
    return key


PublicKey = Annotated[str, AfterValidator(_checked)]


class Trust(Settings):
    keepers: tuple[PublicKey, ...] = ()
    """The public keys of the keepers to trust, as `fedmaas keeper-key` prints them."""
    min_keepers: int | None = Field(default=None, ge=1)
    """How many of them a round must use. By default all, so that one honest keeper is enough."""
    min_cohort: int = Field(default=2, ge=1)
    """The fewest contributors to be summed with."""

    def check_masking(self, terms: RoundTerms) -> None:
        """Raise `Refusal` unless trusted keepers mask the round, for a large enough cohort."""
        if not terms.keepers:
            raise Refusal(REFUSAL_REASON_TERMS, "the round has no keeper, so nothing is masked")
        try:
            check_form(terms)
        except InputError as error:
            raise Refusal(REFUSAL_REASON_INVALID, str(error)) from None
        if fault := self._fault(terms):
            raise Refusal(REFUSAL_REASON_TERMS, fault)

    def _fault(self, terms: RoundTerms) -> str | None:
        for key in terms.keepers:
            if key.hex() not in self.keepers:
                return f"the keeper {key.hex()} is unknown: to trust it, add it to `keepers`"
        if len(terms.keepers) < (needed := self.min_keepers or len(set(self.keepers))):
            return f"the round must use {needed} of the trusted keepers, not {len(terms.keepers)}"
        if terms.min_cohort < self.min_cohort:
            return f"the smallest cohort must be {self.min_cohort} or more, not {terms.min_cohort}"
        return None
