import pytest
from hypothesis import given
from hypothesis import strategies as st

from pypilot import FormatError
from pypilot._format.grammar import OPERATORS, Term, parse

NUMERIC = ["c", "b", "hhu", "hd", "hu", "d", "u", "ld", "lu", "f", "lf", "Lf", "m"]
sizes = st.none() | st.just("*") | st.integers(2, 2**40)
terms = (
    st.builds(Term, st.none() | st.sampled_from(OPERATORS), sizes, st.sampled_from(NUMERIC))
    | st.builds(Term, st.none() | st.just("+"), st.just("^"), st.sampled_from(NUMERIC))
    | st.builds(Term, st.none(), st.none(), st.sampled_from("so"))
)


@given(st.lists(st.tuples(terms, st.text(" \t\n", max_size=2)), min_size=1))
def test_terms_survive_printing_and_parsing(spaced):
    text = "".join(f"{term}{space}" for term, space in spaced)
    assert parse(text) == tuple(term for term, _ in spaced)


@given(st.text("%dlfLhusbcmo*^/+&|0129 ax", max_size=12) | st.text(max_size=8))
def test_any_text_is_a_format_or_a_format_error(text):
    try:
        parsed = parse(text)
    except FormatError as error:
        assert text in str(error)
    else:
        assert parse("".join(map(str, parsed))) == parsed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%i", Term(None, None, "d")),
        ("%lli", Term(None, None, "ld")),
        ("%llu", Term(None, None, "lu")),
        ("%02hi", Term(None, 2, "hd")),
        ("%^s", Term(None, None, "s")),
        ("%*/*d", Term("*", "*", "d")),
        ("%^/d", Term("^", None, "d")),
        ("%mop/*m", Term("mop", "*", "m")),
        ("%4294967298d", Term(None, 4294967298, "d")),
    ],
)
def test_spellings(text, expected):
    assert parse(text) == (expected,)


BAD = (
    "%0d %1d %01d %3*d %3^d %*^d %5s %*s %3o % %% %2 %l x%d %d,%d %dx %d2 %-1d %*3d %^3d %^*d "
    "%.2f %hhd %hhi %x %e %g %p %D %zu %llf %/d %-/d %sum/d %MAX/d %maxloc/d %25+/d %+/s"
)


@pytest.mark.parametrize("text", [*BAD.split(), "", "  ", "% d", "%2 d", "%+/ d", None, 5, b"%d"])
def test_bad_formats_are_refused(text):
    with pytest.raises(FormatError):
        parse(text)


def test_an_error_gives_the_place_and_the_choices():
    with pytest.raises(FormatError, match=r"character 4: 'x' is no type; choose from .* lf"):
        parse("%d %x")
