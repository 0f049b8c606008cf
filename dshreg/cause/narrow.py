"""Narrow a failing set to the members it needs, by a bisection that expects wrong answers.

One bisection finds the shortest prefix of the components that fails. Its last component is a member, and
the next bisection runs over the components before it, with the members so far enabled.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from dshreg.cause.ledger import NOTHING, Enabled, Ledger, failures

# A Beta prior on how often a trial agrees with its set's true side. The trials soon outweigh it.
_AGREE, _DISAGREE = 2.0, 0.5
_PRIOR_COMPLETE = 0.5
_PRIOR_WRONG_TURN = 0.02


@dataclass(frozen=True)
class Rates:
    """How often the check fails with the cause and without it."""

    high: float
    low: float


@dataclass(frozen=True)
class Suspect:
    members: Enabled
    rates: Rates


def narrow(ledger: Ledger, components: Sequence[str], check: str, doubt: float) -> Suspect | None:
    """The likeliest cause within `components`, or None if a set that was taken to fail does not.

    Each bisection goes on until the chance that it is wrong is below `doubt`.
    """
    members = NOTHING
    fails = {NOTHING: False, frozenset(components): True}
    while True:
        chain = [members.union(components[:length]) for length in range(len(components) + 1)]
        first = _first_failing(ledger, chain, check, fails, doubt)
        if first == len(chain):
            return None
        fails |= {enabled: place >= first for place, enabled in enumerate(chain)}
        if first == 0:
            return Suspect(members, _rates(ledger, check, fails))
        members |= {components[first - 1]}
        components = components[: first - 1]


def _first_failing(
    ledger: Ledger, chain: Sequence[Enabled], check: str, fails: Mapping[Enabled, bool], doubt: float
) -> int:
    """The place of the first failing set in a growing chain; the chain's length if none fails."""
    elsewhere = {enabled: side for enabled, side in fails.items() if enabled not in chain}
    high, low = _pool(ledger, check, elsewhere, True), _pool(ledger, check, elsewhere, False)
    prior = _prior(chain)
    while True:
        beliefs = _beliefs(prior, [_count(ledger, check, enabled) for enabled in chain], high, low)
        if max(beliefs) >= 1 - doubt:
            return beliefs.index(max(beliefs))
        chance_of_failing = list(accumulate(beliefs))
        ledger.add(chain[min(range(len(chain)), key=lambda place: abs(chance_of_failing[place] - 0.5))], 1)


def _prior(chain: Sequence[Enabled]) -> list[float]:
    steps = len(chain) - 1
    if not chain[0]:
        return [0.0, *[1 / steps] * steps, 0.0]
    return [_PRIOR_COMPLETE, *[(1 - _PRIOR_COMPLETE) / max(1, steps)] * steps, _PRIOR_WRONG_TURN]


@dataclass(frozen=True)
class _Count:
    failed: int = 0
    other: int = 0

    def __add__(self, more: "_Count") -> "_Count":
        return _Count(self.failed + more.failed, self.other + more.other)


def _beliefs(prior: Sequence[float], counts: Sequence[_Count], high: _Count, low: _Count) -> list[float]:
    """The posterior of each place. Both rates are unknown, and integrated out."""
    before = accumulate(counts, initial=low)
    onward = reversed(list(accumulate(reversed(counts), initial=high)))
    logs = [
        math.log(chance) + _log_fit(passing.other, passing.failed) + _log_fit(failing.failed, failing.other)
        if chance
        else -math.inf
        for chance, passing, failing in zip(prior, before, onward, strict=True)
    ]
    top = max(logs)
    weights = [math.exp(log - top) for log in logs]
    total = sum(weights)
    return [weight / total for weight in weights]


def _log_fit(agreeing: int, disagreeing: int) -> float:
    a, b = agreeing + _AGREE, disagreeing + _DISAGREE
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _rates(ledger: Ledger, check: str, fails: Mapping[Enabled, bool]) -> Rates:
    high, low = _pool(ledger, check, fails, True), _pool(ledger, check, fails, False)
    return Rates(high=_agreement(high.failed, high.other), low=1 - _agreement(low.other, low.failed))


def _agreement(agreeing: int, disagreeing: int) -> float:
    return (agreeing + _AGREE) / (agreeing + disagreeing + _AGREE + _DISAGREE)


def _pool(ledger: Ledger, check: str, fails: Mapping[Enabled, bool], side: bool) -> _Count:
    return sum((_count(ledger, check, enabled) for enabled in fails if fails[enabled] == side), _Count())


def _count(ledger: Ledger, check: str, enabled: Enabled) -> _Count:
    trials = ledger.of(enabled)
    failed = failures(trials, check)
    return _Count(failed, len(trials) - failed)
