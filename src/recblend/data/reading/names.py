"""What people call their columns."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

_ID = "(ids?|idx|no|nr|num|number|code|key|uuid|index)"
_USER = (
    "(user|usr|customer|cust|client|visitor|member|account|reviewer|rater|shopper|buyer|consumer|reader|listener"
    "|viewer|household|guest|patron|player|subscriber|student|learner|person|profile|kunden?|usuario|cliente|utilisateur)"
)
_ITEM = (
    "(item|product|prod|movie|film|book|article|song|track|game|anime|video|show|stock|sku|paper|business|recipe"
    "|course|content|news|post(?!code|number)|joke|beer|app|listing|restaurant|hotel|job|artikel|produkt|produit|producto)"
)
_DEED = (
    "(event|order|invoice|purchased?|transaction|rating|rated|review(ed)?|click(ed)?|interaction|action|created?"
    "|sales?|added|log|unix(review)?)"
)

# For each role, patterns from the surest to the least sure. Two columns that are equally sure are ambiguous.
PATTERNS = {
    "user": (
        f"user|uid|{_USER}{_ID}",
        _USER,
        f"{_USER}(name|email)|(billing|contact)?email(address)?|(device|cookie|anonymous|userpseudo){_ID}?",
    ),
    "item": (
        f"item|iid|{_ITEM}{_ID}",
        f"{_ITEM}(?<!stock)(?<!content)|(parent)?asin|isbn(10|13)?|ean|upc|gtin",
        f"artist{_ID}|.+sku|(line|order)(item|product){_ID}",
        f"{_ITEM}(name|title|description)|title|artist(name)?|url|page",
    ),
    "rating": (
        "ratings?",
        f"({_USER}|{_ITEM}|review|star|my)rating|ratingvalue|stars?|overall|bewertung",
        f"({_USER}|review|my)?score|rate|grade|vote",
        "(is)?liked?|thumbs?(up)?|feedback|preference|label|(is)?recommended|votedup",
    ),
    "count": (
        "count|quantity|qty|(play|listen|view|click|purchase|order|visit)(count|quantity|qty)|plays|listens|menge",
        "(line|item|lineitem|product)(quantity|qty)|(quantity|qty)(ordered|sold|purchased)",
        "weight|strength|confidence|frequency|units|clicks|views|purchases|visits",
        "(is)?(click(ed)?|purchased?|bought|watched|viewed)|amount"
        "|(hours|minutes|seconds|ms)(played|watched|listened|viewed)|hours|(play|watch|listen|view|dwell)(ing)?time.*"
        "|(watch(ed)?|play(ed)?|completion)(pct|percent(age)?|ratio|rate)|(pct|percent)(watched|played|completed?)",
    ),
    "event": ("(event|action|behaviou?r|interaction|activity)(type|name)?|(transaction|feedback)type",),
    "returned": (
        "(is|was)?(return(ed)?|refund(ed)?|cancell?ed|disliked?|skip(ped)?)",
        "(refund(ed)?|cancell?(ed|ation))(at|on|date)",
    ),
    "time": (
        "timestamp(ms|utc)?",
        f"date(time)?|ts|epoch|datum|when|tdat|({_DEED}|unix)(timestamp|datetime|ts)|unix(review)?time",
        f"time|{_DEED}(date|time|at|on)|(watched|viewed|played|visited|ordered|occurred)(at|on)",
        "(?!.*(birth|release|publi|sign|join|regist|expir|update|ship|deliver)).*(timestamp|datetime|date)|date.*ed",
    ),
    "basket": (
        "(basket|order|invoice|receipt|transaction|checkout|cart|bill|ticket)(id|key|uuid)",
        f"(basket|order|invoice|receipt|transaction|bill|ticket){_ID}|basket|invoice|receipt",
    ),
    "session": (f"session{_ID}?", f"(user|ga)session{_ID}?|visit{_ID}"),
}
VALUES = re.compile("(event|feedback|interaction|action)?(value|val)")  # ratings or counts: the cells must say which
RATED = "(product|item)?(rate|rated|rating|review|reviewed|score)"  # types of event that come with a rating
# Above a few words, these name types of event, whose weights may have to be asked for.
OPINIONS = "(user)?(opinion|sentiment|reaction|verdict|swipe|response|satisfaction|feedback|preference|vote)"
BASKETS = ("id", "name", "number", "order", "reference")  # what an export of orders may call them
# Words in the names of numbers that say where or when an event happened, and nothing of taste.
CIRCUMSTANCES = (
    "day|dow|hour(?!s)|week|month|year|quarter|season|position|rank|page|order|step|index|seq|slot|version|^age$"
    "|price|cost|total|tax|discount|shipping|device|platform|channel|group|fold|split|test|train|unnamed|^column"
)
DESCRIPTIONS = re.compile(f"{_ITEM}(name|title)|{_ITEM}?(title|description|genres?|category|categories|brand)")


@lru_cache(4096)
def key(name: str) -> str:
    """A name less its case, spaces and punctuation, and less the type that RecBole's files put after it."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", plain)


@lru_cache(4096)
def doubt(name: str, role: str) -> int | None:
    """0 where a name surely means the role, more where it may, and None where it does not."""
    return next((place for place, pattern in enumerate(PATTERNS[role]) if re.fullmatch(pattern, key(name))), None)


def is_id(name: str) -> bool:
    """As in `store_id`, `tmdbId` or `SKU`, and not as in `paid`."""
    return re.search(r"(?i:(^|[\W_])(id|uuid|sku|asin|isbn|ean|upc)\d*)$|[a-z](Id|ID)$", name) is not None


def is_status(name: str) -> bool:
    return key(name).endswith(("status", "state"))


def roles_among(names: Collection[str]) -> set[str]:
    """The roles that these names may stand for, and "id" for a column called just that."""
    found = {role for name in names for role in PATTERNS if doubt(name, role) is not None}
    return found | ({"id"} & set(map(key, names)))
