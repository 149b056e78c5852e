"""Random filters must select the same rows as SQLite does."""

import sqlite3

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cosfiredb
from cosfiredb.errors import CosfireError, LimitError, QueryError
from cosfiredb.query.filters import quote, quote_name
from tests.storage.helpers import shrink_thresholds

ROWS = 420
WORDS = ["S", "M", "m", "it's", "", "a%b", "a\\b", "é"]
fuzz = settings(max_examples=250, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    rng = np.random.default_rng(0)

    def with_nulls(values):
        return pa.array(values, mask=rng.random(ROWS) < 0.2)

    table = pa.table(
        {
            "id": [str(number) for number in range(ROWS)],
            "x": with_nulls(rng.integers(-12, 12, ROWS) / 4),
            "Total flux": with_nulls(rng.lognormal(0, 2, ROWS).astype(np.float32)),
            "n": with_nulls(rng.integers(-3, 200, ROWS)),
            "flag": with_nulls(rng.random(ROWS) < 0.3),
            "word": with_nulls(rng.choice(WORDS, ROWS)),
            "late": pa.array([None] * 300 + list(range(ROWS - 300))),
        }
    )
    sql = sqlite3.connect(":memory:")
    sql.execute("pragma case_sensitive_like = true")
    sql.execute(f"create table t ({', '.join(map(quote_name, table.column_names))}, peak_mjy)")
    sql.executemany(
        "insert into t values (?,?,?,?,?,?,?,null)", [[*r.values()] for r in table.to_pylist()]
    )
    with pytest.MonkeyPatch.context() as patch:
        shrink_thresholds(patch)
        with cosfiredb.create(tmp_path_factory.mktemp("filters") / "db", bits=64) as db:
            for part in (table[:300], table[300:400], table[400:]):
                db.add(part, codes=rng.integers(0, 256, (len(part), 8)))
            yield db, sql
    sql.close()


numeric_columns = st.sampled_from(["x", "X", '"total FLUX"', "n", "flag", "late", "peak_mjy"])
numbers = st.sampled_from(["0", "1", "-0.0", "-1.5", "2.75", "1e2", ".25", "199", "-3", "1e300"])
values = st.recursive(
    numeric_columns | numeric_columns | numbers,
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "* 1.0 /"]), inner)
        | st.builds("abs({})".format, inner)
        | st.builds("- {}".format, inner)
    ),
    max_leaves=2,
)
operators = st.sampled_from(["=", "==", "!=", "<>", "<", "<=", ">", ">="])
negation = st.sampled_from(["", "NOT"])
texts = st.sampled_from([*WORDS, "none"]).map(quote)
patterns = st.sampled_from(["%", "_", "a%", "%'%", "a\\_", "m", "1_"]).map(quote)
conditions = st.recursive(
    st.one_of(
        st.builds("{} {} {}".format, numeric_columns, operators, numbers),
        st.builds("{} {} {}".format, values, operators, values),
        st.builds("{} {} between {} and {}".format, values, negation, numbers, numbers),
        st.builds(
            "{} {} in ({})".format, values, negation, st.lists(numbers, max_size=3).map(",".join)
        ),
        st.builds("word {} in ({})".format, negation, st.lists(texts, max_size=3).map(",".join)),
        st.builds("{} is {} null".format, values | st.just("word"), negation),
        st.builds("word {} {}".format, operators, texts),
        st.builds("{} {} like {}".format, st.sampled_from(["word", "id"]), negation, patterns),
        st.just("flag"),
    ),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(["and", "OR"]), inner)
        | st.builds("not {}".format, inner)
        | st.builds("({})".format, inner)
    ),
    max_leaves=4,
)


@fuzz
@given(where=conditions)
def test_filters_agree_with_sqlite(both, where):
    db, sql = both
    wanted = [row[0] for row in sql.execute(f"select id from t where {where}")]
    assert list(db.select(where=where, columns=["id"])["id"]) == wanted
    assert set(db.search(code=bytes(8), k=ROWS, where=where, columns=[])["id"]) == set(wanted)


SYNTAX = "( ) ( ) , = < + - * / ' \" ` \\ . and or not in is null between like ilike abs true"
OPERANDS = f"x n id word flag peak_mjy 1 1e999 {'9' * 30} 'a' '\\' "
pieces = st.sampled_from((2 * OPERANDS + SYNTAX).split())


@settings(fuzz, max_examples=700)
@given(where=st.lists(pieces, max_size=8).map(" ".join) | st.text(max_size=20))
def test_any_text_is_evaluated_or_refused(both, where):
    try:
        assert 0 <= both[0].count(where=where) <= ROWS
    except CosfireError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("loose", "strict"),
    [
        ('word = "S"', "word = 'S'"),
        ("1 < x <= 2", "x > 1 and x <= 2"),
        ("(x > 1) & (n < 50) | !flag", "x > 1 and n < 50 or not flag"),
        ("word in ['S', 'M']", "word in ('S', 'M')"),
        ("word ilike 'M'", "word in ('m', 'M')"),
        ("id = 17 or id in (5, '6')", "id in ('17', '5', '6')"),
        ("id < 3", "id in ('0', '1', '2')"),
        ("flag = TRUE", "flag"),
        ("n / 2 = 2.5", "n = 5"),
    ],
)
def test_other_ways_to_write_it(both, loose, strict):
    found, wanted = (list(both[0].select(where=where)["id"]) for where in (loose, strict))
    assert found == wanted != []


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("flux_mj > 1", "Did you mean 'flux_mjy'"),
        ("word = FRI", "put it in quotes: 'FRI'"),
        ("word > 5", "'word' is text"),
        ("x = 'a'", "is text, where a number"),
        ("x = null", "is null"),
        ("x >", "found the end"),
        ("x > 10mJy", "no units"),
        ("word = 'S", "never closed"),
        ("x", "not a condition"),
        ("__import__('os')", "no function"),
        ("x > 1; drop table t", "character 6"),
    ],
)
def test_messages_name_the_cause(both, where, message):
    with pytest.raises(QueryError, match=message):
        both[0].count(where=where)


@pytest.mark.parametrize(
    "where",
    [
        "(" * 5000,
        "not " * 5000 + "flag",
        "x" + "+1" * 5000,
        "-" * 5000,
        "x>1 or " * 5000,
        " " * 1_000_001 + "flag",
    ],
    ids=range(6),
)
def test_limits(both, where):
    with pytest.raises(LimitError):
        both[0].count(where=where)


def test_the_deepest_and_longest_filters_work(both):
    assert both[0].count(where="(" * 32 + "id = 1" + ")" * 32) == 1
    assert both[0].count(where=f"id in ({','.join(map(str, range(20_000)))})") == ROWS


def test_float32_and_long_integers_compare_as_they_print(db):
    table = {"id": ["a", "b"], "f": np.float32([0.1, 0.2]), "gaia": [2**62 + 1, 2**62 + 2]}
    db.add(table, codes=np.zeros((2, 32), np.uint8), vectors=np.zeros((2, 8), np.int8))
    for where in ("f <= 0.1", "f in (0.1)", f"gaia = {2**62 + 1}", f"gaia in ({2**62 + 1})"):
        assert list(db.select(where=where)["id"]) == ["a"]
