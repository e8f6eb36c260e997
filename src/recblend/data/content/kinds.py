"""Works out what a column holds, from its values and its name."""

import re
from collections.abc import Mapping

import polars as pl

from recblend.data.content.cells import VECTOR, as_text, spelled
from recblend.data.content.numbers import DATE, LARGEST
from recblend.data.content.terms import parts_of, words_in_name
from recblend.data.content.values import as_numbers
from recblend.errors import SettingError

KINDS = ("category", "list", "tags", "title", "text", "number", "date", "flag", "vector", "ignore")
SAMPLE = 4000
LONGEST_SPACED_LIST = 8  # words, on average

TITLE_NAMES = ("title", "name", "headline", "label", "description", "desc")  # the likeliest first
ID_NAMES = r"\b(ids?|uuid|guid|code|key|sku|isbn\d*|asin|ean|upc|gtin|doi|index|idx|unnamed|zip|zipcode|postcode)\b"
TAG_NAMES = r"\b(tags?|keywords?)\b"
CATEGORY_NAMES = (
    r"\b(sub)?(genre|categor|class|type|group|department|aisle|brand|manufacturer|publisher|author|artist|director"
    r"|actor|cast|country|city|occupation)"
)
# These change by the hour or are the shop's own affair, so they serve rules and are no content.
RULE_NAMES = r"\b(stock|instock|inventory|available|availability|margin|profit|markup|on hand|sold out)\b"
TRUTHS = ({"true", "false", "1", "0"}, {"yes", "no"})
LINK = r"(?i)^(https?://|www\.|s3://|\S+@\S+\.\w+$)|^\S+\.(jpe?g|png|gif|webp|svg|pdf|html?)$"


def checked_kinds(kinds: Mapping[str, str] | None) -> dict[str, str]:
    for name, kind in (kinds or {}).items():
        if kind not in KINDS:
            raise SettingError(f"The kind of '{name}' must be one of {', '.join(KINDS)}, not {kind!r}.")
    return dict(kinds or {})


def kinds_of(columns: Mapping[str, pl.DataFrame], given: Mapping[str, str]) -> dict[str, str]:
    for name in given:
        if spelled(name, list(columns)) is None:
            raise SettingError(f"A kind is given for '{name}', but the columns are: {', '.join(columns) or 'none'}.")
    samples = {name: _sample(cells) for name, cells in columns.items() if name not in given}
    kinds = {name: given.get(name) or _kind(words_in_name(name), samples[name], columns[name]) for name in columns}
    kinds |= {name: "ignore" for name in samples if _serves_rules(name, kinds[name], samples[name])}
    if "title" not in kinds.values():
        own = [name for name in samples if "author" not in columns[name].columns]
        ranks = {name: _title_rank(words_in_name(name), kinds[name], samples[name], columns[name]) for name in own}
        if ranked := [name for name, rank in ranks.items() if rank >= 0]:
            kinds[min(ranked, key=ranks.__getitem__)] = "title"
    return kinds


def kind_by_values(name: str, cells: pl.DataFrame) -> str:
    """What a column that is not content holds."""
    return _kind(words_in_name(name), _sample(cells), cells)


def is_rule_name(name: str) -> bool:
    return bool(re.search(RULE_NAMES, words_in_name(name)))


def is_id_name(name: str) -> bool:
    return bool(re.search(ID_NAMES, words_in_name(name)))


def separator_of(cells: pl.DataFrame, kind: str) -> str:
    """What parts the values of a list."""
    if kind not in ("list", "tags"):
        return "|"
    values = as_text(_sample(cells)["value"]).str.replace_all(r"</?[A-Za-z][^<>]*>|&#?\w+;", "")  # HTML parts nothing.
    shares = {one: _share(values.str.contains(one, literal=True)) for one in ("|", ";", ">", ",")}
    if shares["|"] > 0.02:
        return "|"
    found = next((one for one, share in shares.items() if share > 0.1), None)
    return found or (" " if _are_spaced_lists(values) else "|")


def _serves_rules(name: str, kind: str, sample: pl.DataFrame) -> bool:
    is_state = kind in ("number", "flag") or (kind == "category" and sample["value"].n_unique() <= 5)
    return is_state and is_rule_name(name)


def _sample(cells: pl.DataFrame) -> pl.DataFrame:
    """The distinct values of evenly spread rows, so that the order of the input does not matter."""
    cells = cells.drop_nulls("value")
    rows = cells["row"].unique().sort()
    chosen = rows.gather_every(len(rows) // SAMPLE + 1)
    cells = cells.filter(pl.col("row").is_in(chosen.implode())).select("row", "value")
    return cells if cells["value"].dtype == VECTOR else cells.unique()


def _kind(name: str, sample: pl.DataFrame, cells: pl.DataFrame) -> str:
    values = sample["value"]
    if values.is_empty():
        return "ignore"
    if values.dtype == VECTOR:
        return "vector"
    if values.dtype.is_temporal():
        return "date"
    is_id, variety = bool(re.search(ID_NAMES, name)) or not name, _variety(cells)
    is_distinct = variety > 0.9
    several = len(values) > 1.1 * sample["row"].n_unique()
    if values.dtype != pl.String:
        numbers = cells["value"].cast(pl.Float64)
        is_label = is_id or re.search(rf"{CATEGORY_NAMES}\w*$|{TAG_NAMES}$", name)
        if (numbers.abs() >= LARGEST).all():
            return "ignore"
        if ((numbers == 0) | (numbers == 1)).all() and not is_id:
            return "flag"
        if not is_label or (numbers % 1 != 0).any():
            return "number"
        return "ignore" if is_id and is_distinct else "list" if several else "category"
    words = set(values.str.to_lowercase().unique().head(5))
    if words in ({"t", "f"}, {"y", "n"}) or any(words <= truths and not words <= {"no", "1", "0"} for truths in TRUTHS):
        return "flag"
    if _share(values.str.contains(LINK)) > 0.5 or values.str.contains(r'^\[\{"|^\[\]$').all():
        return "ignore"
    if _share(values.str.contains(DATE)) > 0.9:
        return "date"
    if not is_id and _share((as_numbers(values).abs() < LARGEST) & ~values.str.contains(r"^0\d")) > 0.9:
        return "number"
    if re.search(TAG_NAMES, name) or ("author" in cells.columns and _mean_words(values) <= 4):
        return "tags"
    separator = separator_of(sample, "list")
    if separator == " " and not set(name.split()) & set(TITLE_NAMES):
        return "list"
    parts = parts_of(sample, separator.replace(" ", "|"))["value"]
    is_bracketed = _share(values.str.contains(r"^\[.*\]$")) > 0.9
    if (is_bracketed or len(parts) > len(values)) and _mean_words(parts) <= 6:
        is_plain = _share(values.str.contains(r"\|")) > 0.02 or is_bracketed or bool(re.search(CATEGORY_NAMES, name))
        if is_plain or parts.n_unique() < 0.5 * len(parts):
            return "list"
    if is_distinct and _mean_words(values) < 1.1 and (is_id or _share(values.str.contains(r"\d")) > 0.9):
        return "ignore"
    repeats = variety < 0.3 or bool(re.search(CATEGORY_NAMES, name))
    if _mean_words(values) <= (6 if repeats else 2.2):
        return "list" if several else "category"
    return "text"


def _title_rank(name: str, kind: str, sample: pl.DataFrame, cells: pl.DataFrame) -> int:
    """Lower is likelier; -1 for a column that cannot be the title."""
    values = sample["value"]
    if values.dtype != pl.String or values.is_empty():
        return -1
    if name in ("title", "name"):
        return TITLE_NAMES.index(name)
    if kind not in ("text", "category", "list") or re.search(CATEGORY_NAMES, name):
        return -1
    is_data = _share(values.str.contains(r"^[\[{]|^\P{L}*$")) > 0.5
    if is_data or _mean_words(values) > 16 or _variety(cells) < 0.6:
        return -1
    named = [2 + rank for rank, word in enumerate(TITLE_NAMES) if word in name.split()]
    return named[0] if named else 10 if kind == "text" else -1


def _variety(cells: pl.DataFrame) -> float:
    """1 where no two rows have one value. A sample of a large catalogue would miss the repeats."""
    hashed = cells.drop_nulls("value").select("row", pl.col("value").hash())
    return hashed["value"].n_unique() / max(hashed.n_unique(), 1)


def _are_spaced_lists(values: pl.Series) -> bool:
    """Codes, or a few words in many combinations. In phrases such as "dark blue" a word keeps its place."""
    lists = values.unique().str.split(" ")
    if not (lists.list.len() > 1).any() or _mean_words(values) > LONGEST_SPACED_LIST:
        return False
    words = lists.explode()
    if words.str.contains(r"^\d+$").all():
        return True
    last, earlier = lists.list.last(), lists.list.reverse().list.slice(1).explode()
    moves = words.unique().is_in(last.implode()) & words.unique().is_in(earlier.drop_nulls().implode())
    is_varied = lists.list.len().n_unique() > 1 and len(lists) > words.n_unique()
    return is_varied and _share(moves) > 0.6 and _share(lists.list.len() == 1) > 0


def _mean_words(values: pl.Series) -> float:
    """In scripts that are written without spaces, two characters count as a word."""
    words = values.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{1,2}|\S+")
    return float(words.sum()) / max(len(values), 1)


def _share(flags: pl.Series) -> float:
    return float(flags.sum()) / max(len(flags), 1)
