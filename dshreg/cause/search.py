"""Find the components that make a case fail: check the endpoints, narrow, confirm, try the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from dshreg.cause.confirm import CONFIRMATION_ODDS, Confirmation, check_to_explain, confirm, relapse
from dshreg.cause.ledger import NOTHING, Draw, Enabled, Ledger, OutOfBudget, failed_checks, failures
from dshreg.cause.narrow import narrow

__all__ = ["DEFAULT_BUDGET", "Draw", "Finding", "Interrupted", "Probe", "find_cause"]

DEFAULT_BUDGET = 200
_FIRST_DOUBT = 0.05
_WRONG_TURNS = 3

Status = Literal["confirmed", "probable", "inconclusive"]
Outcome = Literal["pass", "fail", "unstable"]


class Interrupted(Exception):
    """Raised by a `Draw` when a trial was an error of the environment, and so no evidence."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Probe:
    """All trials of one set. `failed` counts those that failed the finding's check, or any if it has none."""

    enabled: tuple[str, ...]
    outcome: Outcome
    failed: int
    trials: int


@dataclass(frozen=True)
class Finding:
    """`rest_fails` is whether the other components fail without the set; None when that was not tested."""

    status: Status
    minimal_set: tuple[str, ...]
    check: str | None
    explanation: str
    probes: tuple[Probe, ...]
    runs: int
    rest_fails: bool | None
    errored: bool


def find_cause(
    components: Sequence[str],
    draw: Draw,
    *,
    trials: int = 3,
    budget: int = DEFAULT_BUDGET,
    describe: Callable[[str], str] = str,
    check_rest: bool = True,
) -> Finding:
    """Search with at most `budget` agent runs. The same outcomes always lead to the same draws."""
    search = _Search(tuple(components), Ledger(draw, budget), trials, describe)
    try:
        search.run(check_rest)
    except OutOfBudget:
        search.run_out()
    except Interrupted as error:
        search.conclude(
            "inconclusive", NOTHING, f"An error is no evidence, so the search stopped: {error.reason}"
        )
        return search.finding(errored=True)
    return search.finding(errored=False)


class _Search:
    """Holds the best conclusion so far, since any draw may end the search."""

    def __init__(
        self, components: tuple[str, ...], ledger: Ledger, trials: int, describe: Callable[[str], str]
    ) -> None:
        self.components = components
        self.everything = frozenset(components)
        self.ledger = ledger
        self.trials = trials
        self.describe = describe
        self.check: str | None = None
        self.status: Status = "inconclusive"
        self.members = NOTHING
        self.sentences: list[str] = []
        self.rest_fails: bool | None = None
        self.decided: dict[Enabled, Outcome] = {}
        self.doing = "checking the endpoints"

    def run(self, check_rest: bool) -> None:
        if not self.components:
            self.sentences = ["There are no components to search."]
            return
        self.check = check_to_explain(self.ledger, self.everything, self.trials)
        if self.check is None:
            self.sentences = [self._why_no_check()]
            return
        self.decided = {NOTHING: "pass", self.everything: "fail"}
        self._minimise(self.check)
        if check_rest and self.members:
            self._try_the_rest(self.check)

    def _minimise(self, check: str) -> None:
        within, doubt, needed, wrong_turns = self.components, _FIRST_DOUBT, CONFIRMATION_ODDS, 0
        while wrong_turns < _WRONG_TURNS:
            self.doing = "narrowing down the components"
            if suspect := narrow(self.ledger, within, check, doubt):
                members = suspect.members
                self.doing = f"confirming {self._names(members)}"
                result = confirm(self.ledger, suspect, self._ordered(members), check, self.trials, needed)
                # Each further try must clear twice the odds, so that all tries together stay bounded.
                needed *= 2
                if result.set_fails:
                    self._judge(members, result, check)
                if not result.unproven:
                    return
                if result.needless:
                    within = self._ordered(members - {result.needless})
                    continue
            within, doubt, wrong_turns = self.components, doubt / 10, wrong_turns + 1
        if not self.members:
            self.sentences = [
                f"The check '{check}' fails with all components, but no set that the search found "
                "failed again on fresh trials."
            ]

    def _judge(self, members: Enabled, result: Confirmation, check: str) -> None:
        self.decided[members] = "fail"
        seen = (
            f"With only {self._names(members)} enabled, the check '{check}' failed in "
            f"{result.failed} of {result.trials} fresh trials."
        )
        self.conclude("probable", members, seen)
        for member in result.unproven:
            self._not_a_pass(member, check, check)
        if result.unproven:
            return
        for member in self._ordered(members):
            if failing := relapse(self.ledger, members - {member}, self.trials):
                self._not_a_pass(member, failing, check)
            else:
                self.decided[members - {member}] = "pass"
        if all(self.decided.get(members - {member}) == "pass" for member in members):
            removal = "Without it" if len(members) == 1 else "With any one of them removed"
            minimal = "The set is 1-minimal: each member is needed, but other sets may fail too."
            self.conclude("confirmed", members, f"{seen} {removal}, the case passes. {minimal}")

    def _not_a_pass(self, member: str, failing: str, check: str) -> None:
        removal = self.members - {member}
        self.decided.pop(removal, None)
        what = "is not a stable pass" if failing == check else "only trades that failure for another"
        self.sentences.append(f"Removing {self.describe(member)} {what}: {self._record(removal, failing)}.")

    def _try_the_rest(self, check: str) -> None:
        self.doing = "testing whether the other components fail without this set"
        rest = self.everything - self.members
        failing = relapse(self.ledger, rest, self.trials)
        self.rest_fails = failing is not None
        if failing is None:
            self.decided[rest] = "pass"
            if rest:
                self.sentences.append("All the other components together pass.")
            return
        if failing == check:
            self.decided[rest] = "fail"
        self.sentences.append(
            f"The case still fails with this set removed and all other components enabled: "
            f"{self._record(rest, failing)}. There is another cause among them."
        )

    def _why_no_check(self) -> str:
        without, with_all = self.ledger.of(NOTHING), self.ledger.of(self.everything)
        if all(without):
            records = "; ".join(self._record(NOTHING, check) for check in failed_checks(without))
            return f"The case fails with no components enabled ({records}), so no set of them is to blame."
        if not any(with_all):
            return f"The case passed all {len(with_all)} trials with every component enabled: nothing to explain."
        return (
            f"No check fails clearly more often with all components than with none: "
            f"{sum(map(bool, with_all))} of {len(with_all)} trials failed with all, "
            f"and {sum(map(bool, without))} of {len(without)} with none."
        )

    def run_out(self) -> None:
        self.sentences.append(
            f"The budget of {self.ledger.budget} agent runs ran out while {self.doing}; "
            "a larger --budget goes on from there."
        )

    def conclude(self, status: Status, members: Enabled, text: str) -> None:
        self.status, self.members, self.sentences = status, members, [text]

    def finding(self, *, errored: bool) -> Finding:
        return Finding(
            status=self.status,
            minimal_set=self._ordered(self.members),
            check=self.check,
            explanation=" ".join(self.sentences),
            probes=tuple(map(self._probe, self.ledger.trials)),
            runs=self.ledger.runs,
            rest_fails=self.rest_fails,
            errored=errored,
        )

    def _probe(self, enabled: Enabled) -> Probe:
        seen = self.ledger.of(enabled)
        failed = sum(map(bool, seen)) if self.check is None else failures(seen, self.check)
        outcome = self.decided.get(enabled, "unstable")
        if failed == len(seen):
            outcome = "fail"
        elif not any(seen):
            outcome = "pass"
        return Probe(self._ordered(enabled), outcome, failed, len(seen))

    def _record(self, enabled: Enabled, check: str) -> str:
        seen = self.ledger.of(enabled)
        return f"the check '{check}' failed in {failures(seen, check)} of {len(seen)} trials"

    def _ordered(self, enabled: Enabled) -> tuple[str, ...]:
        return tuple(component for component in self.components if component in enabled)

    def _names(self, enabled: Enabled) -> str:
        *others, last = map(self.describe, self._ordered(enabled))
        return f"{', '.join(others)} and {last}" if others else last
