"""One log in every form that it may come in."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse

import recblend as rb
from recblend.data.loading import read_events, read_facts

CSV = "user,item,rating\n1,007,4.5\n1,Zoë,2\n2,7,5\n"
RIGHT = {(1, "007"): 4.5, (1, "Zoë"): 2.0, (2, "7"): 5.0}
COLUMNS = {"user": [1, 1, 2], "item": ["007", "Zoë", "7"], "rating": [4.5, 2.0, 5.0]}
FRAME = pl.DataFrame(COLUMNS)
BODY = CSV.partition("\n")[2]
seeded = settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def written(method):
    file = io.BytesIO()
    method(file)
    return file.getvalue()


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in members.items():
            archive.writestr(f"folder/{name}.csv", text)
    return file.getvalue()


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(place, 0, row)
    return file.getvalue()


FILES = {
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "colons with no header": BODY.replace(",", "::"),
    "spaces with no header": BODY.replace(",", "  "),
    "comments above no header": "# A log\n" + BODY.replace(",", "\t"),
    "semicolons and decimal commas": CSV.replace(",", ";").replace(".", ","),
    "the same with no header": BODY.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CSV.replace("4.5", '"4,5"'),
    "a separator line": "sep=;\n" + CSV.replace(",", ";"),
    "a title": "Ratings by user\nUser,admin\n\n" + CSV,
    "untidy names": CSV.replace("user,item,rating", " User ID ,MOVIE_ID, Stars"),
    "RecBole's names": CSV.replace("user,item,rating", "user_id:token,item_id:token,rating:float"),
    "empty rows": CSV.replace("\n", "\n\n,,\n  \n"),
    "Windows line ends": CSV.replace("\n", "\r\n"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "spaces and quotes": CSV.replace(",", ", ").replace("Zoë", '"Zoë"'),
    "a separator after each row": "user,item,rating\n" + BODY.replace("\n", ",\n"),
    "joined files": CSV + "user,item,rating\n",
    "totals": CSV + "Total,,11.5\n",
    "a byte-order mark": CSV.encode("utf-8-sig"),
    "UTF-16": CSV.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CSV.encode("cp1252"),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zstd": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "zip": zipped(log=CSV),
    "Parquet": written(FRAME.write_parquet),
    "Arrow": written(FRAME.write_ipc),
    "JSON Lines": written(FRAME.write_ndjson),
    "JSON": json.dumps(FRAME.to_dicts(), indent=2),
    "wrapped JSON": json.dumps({"events": FRAME.to_dicts()}, indent=2),
    "Excel": workbook(Notes=[["Made in May"]], Log=[["Our ratings"], [], FRAME.columns, *FRAME.rows()]),
}
FRAMES = {
    "Polars": FRAME,
    "lazy": FRAME.lazy(),
    "categories": FRAME.cast({"item": pl.Categorical, "user": pl.UInt8}),
    "pandas": pd.DataFrame(COLUMNS),
    "pandas with an index": pd.DataFrame(COLUMNS).set_index(["user", "item"]),
    "pandas of objects": pd.DataFrame(COLUMNS | {"user": [1, 1.0, 2], "item": ["007", "Zoë", 7]}, dtype=object),
    "pandas with no names": pd.DataFrame(FRAME.rows()),
    "Arrow": pa.table(COLUMNS),
    "columns": COLUMNS,
    "dicts": FRAME.to_dicts(),
    "tuples": FRAME.rows(),
    "several": [FRAME.head(1), pd.DataFrame(COLUMNS).tail(2).rename(columns=str.upper)],
}


@pytest.mark.parametrize("form", FILES)
def test_a_file_in_any_form_gives_the_same_log(form, write, pairs):
    assert pairs(write(FILES[form], "log [1].data")) == RIGHT


@pytest.mark.parametrize("form", FRAMES)
def test_a_frame_of_any_library_gives_the_same_log(form, pairs):
    assert pairs(FRAMES[form]) == RIGHT


def test_a_matrix_has_users_as_rows_and_stays_as_it_was(pairs):
    matrix = sparse.coo_matrix(([2, 3, 0, 4], ([0, 0, 1, 2], [1, 1, 0, 2])))
    assert pairs(matrix) == {(0, 1): 5, (2, 2): 4}
    assert matrix.nnz == 4
    assert pairs(sparse.eye(50), layout="matrix") == {(n, n): 1 for n in range(50)}
    assert not rb.load(matrix, columns={"count": 3}).feedback.has_ratings


def test_globs_lists_and_folders(write, pairs, tmp_path):
    write("user,item,rating\n1,007,4.5\n", "parts/a.csv")
    write("Rating;Item;User\n2;Zoë;1.0\n", "parts/b.csv")
    last = write(written(pl.DataFrame({"user": [2], "item": [7], "rating": [5]}).write_parquet), "c.parquet")
    assert pairs([tmp_path / "parts" / "*.csv", last]) == RIGHT
    FRAME.write_parquet(tmp_path / "set", partition_by="user")
    write(b"unfinished", "set/_draft.parquet")
    assert pairs(tmp_path / "set") == RIGHT


def test_files_with_different_roles_are_not_mixed(write):
    with pytest.raises(rb.DataError, match=r"a\.csv has a rating column, and .*b\.csv has none"):
        rb.load([write(CSV, "a.csv"), write("user,item\n3,7\n", "b.csv")])


def test_a_sheet_or_a_member_is_picked_by_its_columns_or_by_name(write, pairs):
    log = [FRAME.columns, *FRAME.rows()]
    book = write(workbook(Films=[["item", "title"], ["007", "Bond"]], Log=log), "book.xlsx")
    assert rb.load(book, book).catalogue.table["title"].to_list() == ["Bond", None, None]
    months = write(workbook(May=log[:2], June=log), "months.xlsx")
    with pytest.raises(rb.DataError, match="'May', 'June' all fit"):
        rb.load(months)
    assert pairs(f"{months}#June") == RIGHT
    assert pairs(f"{write(zipped(films='item', log=CSV), 'all.zip')}#log.csv") == RIGHT


def test_excel_keeps_dates_long_ids_and_row_numbers(write, notes):
    rows = [[], ["user", "item", "date"], [1, 9780451524935, datetime(2024, 2, 1, 12)], [], [None, 5, None]]
    events = read_events(write(workbook(Log=rows), "log.xlsx"))
    assert (events.items.to_list(), events.times.tolist()) == ([9780451524935], [1706788800])
    assert "(row 5)" in notes()


def test_utf8_is_never_taken_for_another_encoding(write):
    for title in ("\N{MINUS SIGN}3", "℃ µ № ㎡", "Ã©"):
        assert read_facts(write(f"item,title\n1,{title}\n"), "item").columns.item() == title


def test_another_encoding_is_pointed_out_and_can_be_named(write, notes):
    log, films = write("user,item\n1,1\n"), write("item,title\n1,Сталкер\n", "films.csv", "cp1251")
    assert rb.load(log, films, encoding="cp1251").catalogue.table.item() == "Сталкер"
    assert not notes()
    rb.load(log, films)
    assert "--encoding" in notes()


@pytest.mark.parametrize(
    ("text", "titles"),
    [
        ('item,title\n1,12" pizza\n2,"a, ""b"""\n', ['12" pizza', 'a, "b"']),
        ('"item";"title"\n"1";"A \\"B\\"; c"\n', ['A "B"; c']),
        ('item\ttitle\n1\t"Open\n2\t"B" or 12"\n', ['"Open', '"B" or 12"']),
        ('item\ttitle\n1\t"Crocodile" Dundee\n2\t"Open\n', ['"Crocodile" Dundee', '"Open']),
        ('1::"A", or B (1999)::x|y\n2::C: D::x\n', ['"A", or B (1999)', "C: D"]),
    ],
)
def test_stray_quotes_are_text(text, titles, write):
    assert read_facts(write(text), "item").columns["title"].to_list() == titles


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CSV + "3,A, B,4\n", "line 5: there are 4 cells, and the table has 3"),
        ('user,item\n1,"a,b"\n1,"open\n2,b\n', "line 3: a quote is not closed"),
        ('{"user": 1, "item": 2}\n{"user": 1, "item": }\n', "line 2, column 21: this is not JSON"),
        ('// log\n{"user": 1, "item": 2}\n', "line 1, column 1: this is not JSON"),
        (FILES["gzip"][:-9], "damaged or cut short"),
        (FILES["Parquet"][:-9], "damaged or cut short"),
        (FILES["Excel"][:900], "damaged or cut short"),
        (zipped(a=CSV, b=CSV), "FILE#MEMBER"),
        (b"\x7fELF" + bytes(99), "is not a table"),
        (b"SQLite format 3" + bytes(99), "cannot be read: file is not a database"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_named_with_its_fault(content, message, write):
    with pytest.raises(rb.DataError, match=rf"log\.csv.*{message}"):
        rb.load(write(content))


@pytest.mark.parametrize(
    ("source", "message"),
    [("absent.csv", "no file absent"), ("absent*.csv", "No file matches"), ([], "No table"), (np.eye(2), "no table")],
)
def test_what_is_no_table_is_refused(source, message):
    with pytest.raises(rb.DataError, match=message):
        rb.load(source)


@pytest.mark.parametrize("odd", ["007", "+7", "-07", "-0", " 007", '"007"', "7.5", "1e5", "9" * 20])
def test_an_odd_id_far_down_keeps_its_spelling(odd, write, pairs):
    path = write("user,item,rating\n" + "1,7,4.5\n" * 300 + f"1,{odd},2\n")
    assert pairs(path) == {(1, "7"): 4.5, (1, odd.strip(' "')): 2}


def test_odd_rows_far_down_are_left_out_by_their_lines(write, pairs, notes):
    path = write("user,item,rating,ts\n" + "1,7,0.5,1\n" * 300 + "\n,8,1,2\n2,8,,3\n2,9,NaN,4\n2,-1,3,5\n")
    assert pairs(path) == {(1, 7): 0.5, (2, -1): 3}
    assert "(line 303)" in notes() and "(lines 304, 305)" in notes()


def test_categories_of_their_own_count_as_words(pairs):
    frame = pl.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "type": ["view", "purchase"]})
    assert pairs(frame.cast(pl.Categorical(pl.Categories.random()))) == {("a", "x"): 1, ("b", "y"): 5}


def test_a_clean_file_and_a_pandas_frame_need_nothing_heavy(write):
    script = f"""
import sys; sys.modules["pyarrow"] = None
import recblend as rb
rb.load({str(write(CSV.replace("ë", "e")))!r})
assert not {{"pandas", "scipy.sparse", "sklearn", "bs4", "fastexcel", "joblib"}} & set(sys.modules)
import pandas as pd
frame = pd.DataFrame({{"user": pd.array([1, None], "Int64"), "item": pd.Categorical(["a", "b"])}})
data = rb.load(frame.assign(time=pd.to_datetime(["1970-01-01T01:00:09+01:00"] * 2)))
print(data.users.values[0], data.items.values[0], data.histories.times[0])"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "1 a 9.0\n", done.stderr


@seeded
@given(
    rows=st.lists(
        st.tuples(st.integers(0, 5), st.text('ab0 ,;|\t"\né', max_size=5), st.sampled_from([0.5, 2, 4.5])), min_size=1
    ),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_what_pandas_writes_is_read_back(rows, separator, encoding, ending, write, pairs):
    rows = [(user, f"<{item}>", rating) for user, item, rating in rows]
    text = pd.DataFrame(rows, columns=FRAME.columns).to_csv(sep=separator, lineterminator=ending, index=False)
    assert pairs(write(text, encoding=encoding)) == {(user, item): rating for user, item, rating in rows}


@settings(seeded, max_examples=150)
@given(form=st.sampled_from(sorted(FILES)), place=st.floats(0, 1), junk=st.binary(max_size=3), cut=st.integers(0, 9))
def test_a_mangled_file_loads_or_gets_a_clear_error(form, place, junk, cut, write, notes):
    content = FILES[form] if isinstance(FILES[form], bytes) else FILES[form].encode()
    at = int(place * len(content))
    try:
        data = rb.load(write(content[:at] + junk + content[at + cut :]))
    except rb.RecblendError as error:
        assert "log.csv" in str(error)
    else:
        assert data.is_sound() and np.isfinite(data.histories.values).all()
