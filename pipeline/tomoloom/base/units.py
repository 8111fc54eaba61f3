"""Units of length, as files spell them."""

_SPELLINGS_BY_MM = {
    1e3: ("m", "meter", "metre"),
    25.4: ("in", "inch", "inche"),
    10.0: ("cm", "centimeter", "centimetre"),
    1.0: ("mm", "millimeter", "millimetre"),
    1e-3: ("um", "\N{GREEK SMALL LETTER MU}m", "\\u00b5m", "micron", "micrometer", "micrometre"),  # ImageJ escapes it
    1e-6: ("nm", "nanometer", "nanometre"),
    1e-7: ("å", "\\u00c5", "angstrom", "ångström"),
}
_MM = {spelling: length for length, spellings in _SPELLINGS_BY_MM.items() for spelling in spellings}


def millimeters(unit: str) -> float | None:
    """The length of a unit in mm, or None if it is no unit of length."""
    word = unit.strip().casefold()
    if len(word) > len("ms"):  # only a whole word has a plural
        word = word.removesuffix("s")
    return _MM.get(word)
