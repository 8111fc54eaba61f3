"""Rules and their rulings in words. The terminal, the report and the index all say these."""

from collections.abc import Sequence
from math import isfinite, isnan

from tomoloom.base.text import number
from tomoloom.plugin.facts import Ruling
from tomoloom.results.glossary import Term, term_of

_FEWEST_DIGITS = 3  # a plain choice: intervals are seldom narrower than 1% of their value
_MOST_DIGITS = 17  # which tell any two floats apart


def sentence(ruling: Ruling) -> str:
    """Such as "Porosity is 1.8%, over the limit of 1%", without its full stop."""
    term = term_of(ruling.quantity)
    value = ruling.measured.value
    if isnan(value):
        return f"{subject(ruling)} could not be measured"
    if words := term.in_place_of(value):
        finding = f"{subject(ruling)}: {words}"
    else:
        finding = f"{subject(ruling)} is {amount(value, ruling)}"
    if ruling.verdict == "review":
        return f"{finding}, too close to call: {_how_far_it_may_be(ruling, term)}"
    if ruling.verdict == "pass":
        return f"{finding}; it must be {requirement(ruling)}"
    if ruling.max is not None and value > ruling.max:
        return f"{finding}, over the limit of {_limit(ruling.max, term)}"
    if ruling.min is not None and value < ruling.min:
        return f"{finding}, under the limit of {_limit(ruling.min, term)}"
    return f"{finding}, which fails the rule that it be {requirement(ruling)}"


def all_met(rulings: Sequence[Ruling]) -> str:
    if len(rulings) == 1:
        return sentence(rulings[0])
    return "Both rules are met" if len(rulings) == 2 else f"All {len(rulings)} rules are met"


def headline(verdict: str | None, rulings: Sequence[Ruling]) -> str:
    """What a verdict means, for someone who meets it for the first time."""
    count = len(rulings)
    failed = sum(ruling.verdict == "fail" for ruling in rulings)
    if verdict == "review":
        cause = "A value is too close to its limit"
        if failed:
            cause = "The scan is in doubt, so what breaks a rule may not be real"
        elif all(ruling.verdict == "pass" for ruling in rulings):
            cause = "No rule is broken, but the result is in doubt"
        elif any(isnan(ruling.measured.value) for ruling in rulings):
            cause = "A value could not be measured"
        return f"{cause}. Someone has to look, and decide."
    if count == 1:
        return "The rule is broken." if failed else "The rule is met."
    if failed:
        return f"{failed} of {count} rules {'is' if failed == 1 else 'are'} broken."
    return f"{all_met(rulings)}."


def subject(ruling: Ruling) -> str:
    title = term_of(ruling.quantity).title
    return title if ruling.body is None else f"{title} in part {ruling.body}"


def requirement(ruling: Ruling) -> str:
    """Such as "at most 1%"."""
    term = term_of(ruling.quantity)
    if ruling.min is not None and ruling.min == ruling.max:
        return f"exactly {_limit(ruling.min, term)}"
    limits = {"at least": ruling.min, "at most": ruling.max}
    return " and ".join(f"{words} {_limit(limit, term)}" for words, limit in limits.items() if limit is not None)


def amount(value: float, ruling: Ruling) -> str:
    term = term_of(ruling.quantity)
    return term.with_unit(_digits(value, ruling)) if isfinite(value) else term.text(value)


def ends(ruling: Ruling) -> str:
    """The interval of its value, with the digits of `amount`."""
    low, high = ruling.measured.ends
    if not (isfinite(low) and isfinite(high)) or _digits(low, ruling) == _digits(high, ruling):
        return interval(ruling.quantity, low, high)
    return f"{_digits(low, ruling)} to {amount(high, ruling)}"


def interval(name: str, low: float | None, high: float | None) -> str:
    """Such as "1.2 to 1.27%". It is empty if the ends are the same. An end that is not finite may be None."""
    term = term_of(name)
    if number(low) == number(high):
        return ""
    if high is None or not isfinite(high):
        return f"{term.with_unit(number(low))} or more"
    if low is None or not isfinite(low):
        return f"{term.with_unit(number(high))} or less"
    return f"{number(low)} to {term.with_unit(number(high))}"


def _digits(value: float, ruling: Ruling) -> str:
    """Enough of them that it reads as lying on its true side of each limit."""
    limits = [limit for limit in (ruling.min, ruling.max) if limit is not None]
    whole_digits = len(f"{abs(value):.0f}")
    fewest = min(max(_FEWEST_DIGITS, whole_digits), _MOST_DIGITS)
    texts = (f"{value:.{digits}g}" for digits in range(fewest, _MOST_DIGITS + 1))
    return next(text for text in texts if all(_side(float(text), limit) == _side(value, limit) for limit in limits))


def _how_far_it_may_be(ruling: Ruling, term: Term) -> str:
    """The end of the interval that lies across a limit from the value."""
    low, high = ruling.measured.ends
    for limit in (ruling.max, ruling.min):
        if limit is None or not low <= limit <= high:
            continue
        lies_above = ruling.measured.value > limit or (ruling.measured.value == limit == ruling.min)
        if lies_above:
            end = f"as low as {amount(low, ruling)}" if isfinite(low) else "far less"
        else:
            end = f"up to {amount(high, ruling)}" if isfinite(high) else "far more"
        return f"it may be {end}, and the limit is {_limit(limit, term)}"
    return f"it must be {requirement(ruling)}"


def _limit(limit: float, term: Term) -> str:
    return term.with_unit(f"{limit:.12g}")


def _side(value: float, limit: float) -> tuple[bool, bool]:
    return value < limit, value > limit
