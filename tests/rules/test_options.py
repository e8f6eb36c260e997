"""Rules as users give them: in Python, on the command line and in a file."""

import io
import shlex

import polars as pl
import pytest

import recblend as rb
from recblend.cli import main
from recblend.demo.shop import generated
from recblend.rules import Config

SHOP = generated(120)
CONFIG = """
[placements.home]
k = 4
filter = "stock > 0"
at-most = { brand = 1 }
pin = { teapot-acme-red = 2 }

[placements.cart]
placement = "basket"
boost = { "margin > 0.4" = 2 }

[placements.trending]
where = { category = "Tea" }
"""
PRODUCTS = SHOP.products.with_columns(stock=pl.when(sku="teapot-acme-red").then(5).otherwise("stock"))


@pytest.fixture(scope="module")
def rec():
    return rb.train(rb.load(SHOP.orders, PRODUCTS), "ease")


@pytest.fixture
def run(rec, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    rec.save("shop.recblend")
    (tmp_path / "site.toml").write_text(CONFIG)

    def command(line, code=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        printed = capfd.readouterr()
        assert (stop.value.code or 0) == code, printed.err
        return printed.err if code else pl.read_csv(io.StringIO(printed.out))

    return command


def described(lists):
    return lists.join(PRODUCTS.drop("title"), left_on="item", right_on="sku", maintain_order="left")


def test_the_command_takes_every_rule(rec, run):
    listed = run(
        """recommend shop.recblend --user 1 --filter "price < 12" --filter "brand <> 'Cove' -- not now"
        --pin ink-dune-red=3 --boost "margin > 0.4" 3 --boost "category = 'Tea'" 0.5
        --at-most brand=3 --at-most category=4"""
    )
    expected = rec.recommend(
        [1],
        filter="price < 12 AND brand <> 'Cove'",
        pin={"ink-dune-red": 3},
        boost={"margin > 0.4": 3, "category = 'Tea'": 0.5},
        at_most={"brand": 3, "category": 4},
    )
    assert listed["item"].to_list() == expected["item"].to_list() and listed["item"][2] == "ink-dune-red"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--pin teapot", "--pin takes ITEM=RANK"),
        ("--at-most brand=few", "--at-most takes COLUMN=N"),
        ("--at-most colour=2", "no column 'colour'"),
        ("--at-most brand=0", "from 1"),
        ("--boost stock 0", "factor"),
        ("--pin a=1 --pin b=1", "both pinned to rank 1"),
        ("--placement home", "no placement 'home'. The placements are: for-you"),
        ("--placement basket", "needs a context"),
        ("--config absent.toml", "Cannot read absent.toml"),
    ],
)
def test_a_wrong_option_is_one_message(run, options, message):
    assert message in " ".join(run(f"recommend shop.recblend {options}", code=2).split())


def test_a_named_placement_has_its_own_length_and_rules(run):
    lists = described(run("recommend shop.recblend --config site.toml --placement home"))
    assert lists["stock"].min() > 0 and lists["rank"].max() == 4
    assert lists.filter(rank=2)["item"].unique().to_list() == ["teapot-acme-red"]
    assert not lists.select("user", "brand").is_duplicated().any()
    assert set(described(run("recommend shop.recblend --config site.toml --placement trending"))["category"]) == {"Tea"}


def test_a_request_narrows_a_placement_and_cannot_widen_it(rec, run):
    options = {"filter": "price < 9 OR stock = 0", "at_most": {"brand": 9}}
    lists = described(rec.recommend(k=9, placement="home", config="site.toml", **options))
    assert lists["stock"].min() > 0 and lists["price"].max() < 9 and lists["rank"].max() == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[placements.home\n", "not valid TOML"),
        ("[placement.home]", "no section 'placement'"),
        ("placements = 3", r"begins with \[placements.NAME\]"),
        ("[placements]\nhome = 3", "placement 'home'"),
        ("[placements.home]\nfiltre = 'stock'", "placement 'home': There is no setting 'filtre'"),
        ("[placements.home]\nplacement = 'bestsellers'", "no built-in placement 'bestsellers'"),
        ("[placements.basket]\nplacement = 'similar'", "cannot stand for"),
        ("[placements.home]\nfilter = 'price <'", "site.toml: placement 'home': In \"price <\""),
        ("[placements.home]\nboost = 2", "boost maps conditions to factors"),
        ("[placements.home]\nk = 0", "k must be"),
        ("[placements.home]\ninclude_seen = 'no'", "true or false"),
        ("[placements.home]\nfilter = 'prise < 5'", "placement 'home'.*no column 'prise'"),
        ("[placements.home]\nseen = ['puchase']", "placement 'home'.*'puchase'"),
    ],
)
def test_a_mistake_in_the_file_names_its_place(rec, tmp_path, text, message):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(rb.SettingError, match=message):
        Config.read(tmp_path / "site.toml").check(rec.data)


@pytest.mark.parametrize("model", ["ease", "als", "popular", "mixed"])
def test_a_boost_divides_the_rank_under_any_model(model):
    rec = rb.train(rb.load(SHOP.orders, PRODUCTS), model)
    plain = rec.recommend([1], k=40)["item"]
    boosted = rec.recommend([1], k=40, boost={f"item = '{plain[29]}'": 4})["item"]
    assert boosted.to_list() == [*plain[:7], plain[29], *plain[7:29], *plain[30:]]


def test_a_changed_price_counts_at_once(rec):
    assert "teapot-acme-red" not in rec.recommend([1], k=200, filter="price < 5", include_seen=True)["item"]
    cheaper = rec.update(items=[{"item": "teapot-acme-red", "price": 1.0}])
    assert "teapot-acme-red" in cheaper.recommend([1], k=200, filter="price < 5", include_seen=True)["item"]


def test_an_id_that_has_lost_its_zeros_gets_a_note(recwarn):
    rec = rb.train(rb.load([{"user": 1, "item": "0000022"}, {"user": 2, "item": "0000023"}]), "popular")
    with pytest.warns(rb.RecblendWarning, match="not excluded: 22. Leading zeros count: the model knows '0000022'"):
        rec.recommend([2], exclude=[22, 24])
    recwarn.clear()
    assert rec.recommend([2], exclude=["0000022", 24]).is_empty() and not recwarn
