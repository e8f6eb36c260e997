"""What exporters write for nothing, how they spell times and text, and what Parquet, Arrow and Excel may hold."""

import io
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import recblend as rb
from recblend.cluster.pieces import parquet_files, read_piece
from recblend.data.loading import read_events, read_facts

MOMENT = datetime(2024, 5, 14, 23, 13, 18, tzinfo=UTC)


@pytest.mark.parametrize("nobody", ["null", "undefined", "(not set)", "N/A", "guest", str(uuid.UUID(int=0))])
def test_a_placeholder_among_codes_is_no_user(nobody, write, pairs, notes):
    assert set(pairs(write(f"user,item\nu1,a\n{nobody},a\nu2,b\n"))) == {("u1", "a"), ("u2", "b")}
    assert "left out 1 row with no user" in notes()


@pytest.mark.parametrize(("user", "rows", "stays"), [(0, 30, False), (-1, 4, False), (0, 4, True)])
def test_a_zero_that_is_far_busier_than_anybody_stands_for_guests(user, rows, stays, pairs):
    log = [{"user": 1 + n // 3, "item": n % 7} for n in range(60)] + [{"user": user, "item": n} for n in range(rows)]
    assert ((user, 0) in pairs(log)) == stays


def test_a_name_among_names_stays(write, pairs):
    assert ("Nan", "a") in pairs(write("user,item\nAnn,a\nNan,a\nBob,b\n"))


@pytest.mark.parametrize(
    ("text", "items"),
    [("12431,0", [12431, 5]), ('="0123"', ["0123", "5"]), ("'0123", ["0123", "5"]), ("1,5", ["1,5", "5"])],
)
def test_ids_as_spreadsheets_get_them(text, items, write):
    assert read_events(write(f"user;item\n1;{text}\n1;5\n")).items.to_list() == items


@pytest.mark.parametrize(
    "text",
    [
        "2024-05-14 23:13:18 +0000 UTC",
        "2024-05-14 16:13:18.000000001 -0700 PDT m=+0.25",
        "Wed May 15 2024 01:13:18 GMT+0200 (Central European Summer Time)",
        "Tue May 14 16:13:18 -0700 2024",
        "Tue May 14 23:13:18 UTC 2024",
        "2024-05-15T01:13:18+02:00[Europe/Paris]",
        "[14/May/2024:23:13:18 +0000]",
        "/Date(1715728398000)/",
    ],
)
def test_times_as_programs_print_them(text, write):
    assert read_events(write(f"user,item,time\n1,1,{text}\n")).times.tolist() == [MOMENT.timestamp()]


@pytest.mark.parametrize(
    "never",
    [
        *("0001-01-01T00:00:00Z", "0000-00-00 00:00:00", "9999-12-31", "1970-01-01 00:00:00 +0000 UTC", "0", "-1"),
        *(0, datetime(1, 1, 1), datetime(1899, 12, 30)),
    ],
)
def test_a_placeholder_is_no_time(never, notes):
    real = {str: str(MOMENT), int: int(MOMENT.timestamp()), datetime: MOMENT.replace(tzinfo=None)}[type(never)]
    events = read_events({"user": [1, 1], "item": [1, 2], "time": [real, never]})
    assert events.times.tolist() == [MOMENT.timestamp()] * 2 and "1 row with no time" in notes()


def test_steps_may_start_at_zero():
    assert read_events({"user": [1, 1], "item": [1, 2], "time": [0, 1]}).times.tolist() == [0, 1]


def test_cells_of_a_catalogue_get_their_types(write):
    text = "item,title,episodes,dubbed,aired\n1,Jo&#039;s &amp;amp; Al,Unknown,True,31/01/2024\n2,R&D,12,False,\n"
    table = rb.load({"user": [1], "item": [1]}, write(text)).catalogue.table
    assert table.rows() == [("Jo's & Al", None, True, date(2024, 1, 31)), ("R&D", 12, False, None)]


def test_placeholders_in_a_catalogue_are_empty_cells(write, notes):
    text = "item,year,price,brand,stock,tags\n1,0,-999,N/A,-1,{}\n"
    text += "".join(f'{n},{1990 + n},{n},NA,{n},"{{a,""b c""}}"\n' for n in range(2, 6))
    assert read_facts(write(text), "item").columns.rows()[:2] == [
        (None, None, None, -1, []),
        (1992, 2, "NA", 2, ["a", "b c"]),
    ]
    assert "-999 in 'price'" in notes()


def test_dates_in_doubt_stay_text(write, notes):
    assert read_facts(write("item,added\n1,01/02/2024\n"), "item").columns.item() == "01/02/2024"
    assert "--day-first" in notes()


def test_only_folders_below_the_named_one_are_keys(tmp_path, pairs):
    folder = tmp_path / "user=7" / "date=2024-01-31" / "log"
    for item in ("a%2Fb", "c"):
        (folder / f"item={item}").mkdir(parents=True)
        pl.DataFrame({"user": [1, 2]}).write_parquet(folder / f"item={item}" / "0.parquet")
    assert set(pairs(folder)) == {(user, item) for user in (1, 2) for item in ("a/b", "c")}
    assert not rb.load(folder).has_times
    events, _ = read_piece(parquet_files(folder, rb.Reading()), rb.Reading())  # as a cluster's worker does
    assert set(events["user", "item"].rows()) == set(pairs(folder)) and not events["time"].count()


def test_a_cluster_does_not_cut_orders_whose_fields_stand_once(tmp_path):
    orders = {"order_id": [1, 1, 2, 2], "user": [7, None, 8, None], "time": [5, None, 6, None], "item": list("abac")}
    pl.DataFrame(orders).write_parquet(tmp_path / "orders.parquet")
    assert parquet_files(tmp_path, rb.Reading()) is None


def test_uuids_come_back_with_their_dashes(tmp_path):
    users = [uuid.uuid5(uuid.NAMESPACE_OID, name) for name in "ab"]
    pd.DataFrame({"user": users, "item": [1, 2]}).to_parquet(tmp_path / "log.parquet")
    data = rb.load(tmp_path / "log.parquet")
    assert data.users.values.gather(data.users.find(users)).to_list() == list(map(str, users))


def test_parts_may_differ_in_columns_types_and_zones(tmp_path):
    india = timezone(timedelta(hours=5, minutes=30))
    first = {"user": pa.array([1], pa.int32()), "item": [1], "time": pa.array([MOMENT], pa.timestamp("ms", "UTC"))}
    second = {"user": [2**40], "item": [2], "time": pa.array([MOMENT], pa.timestamp("us", india)), "shop": ["x"]}
    for name, part in {"a": first, "b": second}.items():
        pq.write_table(pa.table(part), tmp_path / f"{name}.parquet")
    events = read_events(tmp_path)
    assert (events.users.to_list(), events.times.tolist()) == ([1, 2**40], [MOMENT.timestamp()] * 2)


def test_an_arrow_stream(write, pairs):
    assert pairs(write(pl.DataFrame({"user": [1], "item": [2]}).write_ipc_stream(None).getvalue())) == {(1, 2): 1}


@pytest.mark.parametrize("source", ["", "day=1", "*/*.parquet"])
def test_a_delta_table_is_refused(source, tmp_path):
    for folder in ("_delta_log", "day=1"):
        (tmp_path / folder).mkdir()
    for name in ("live", "removed"):
        pl.DataFrame({"user": [1], "item": [name]}).write_parquet(tmp_path / "day=1" / f"{name}.parquet")
    with pytest.raises(rb.DataError, match="is a Delta table"):
        rb.load(tmp_path / source)


def workbook(*rows):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        sheet = book.add_worksheet()
        for place, row in enumerate(rows):
            sheet.write_row(place, 0, row)
    return file.getvalue()


def test_a_workbooks_date_and_time_go_together(write):
    book = workbook(["user", "item", "Date", "Time"], [1, 1, date(2024, 5, 14), time(23, 13, 18)])
    assert read_events(write(book)).times.tolist() == [MOMENT.timestamp()]


def test_a_workbooks_long_ids_count_only_as_text(write, pairs):
    long = 1234567890123456789
    assert pairs(write(workbook(["user", "item"], [str(long), 1]))) == {(long, 1): 1}
    with pytest.raises(rb.DataError, match=r"row 2, column 'user'.*a spreadsheet has rounded"):
        rb.load(write(workbook(["user", "item"], [long, 1], [long + 1, 2])))
