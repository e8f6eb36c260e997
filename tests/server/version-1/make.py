"""Makes the files beside it, through the HTTP API. Run it with the Python of an install of commit 5cb8d62.

Its one argument is an empty PostgreSQL database, of which `pg_dump` makes postgres.sql.
"""

import lzma
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2
import sqlalchemy as sql

HERE = Path(__file__).parent
COMMAND = [sys.executable, "-m", "recblend"]
REQUESTS = [
    ("POST", "/v1/events", {"events": [{"user": "ann", "item": 4, "rating": 5, "id": "e1", "timestamp": 1700000000}]}),
    ("POST", "/v1/events", {"events": [{"user": "zoë", "item": 1}, {"user": "zoë", "item": 2, "weight": -1}]}),
    ("POST", "/v1/events", {"events": [{"user": "bob", "item": 5, "rating": 2, "id": "e2"}]}),
    ("PUT", "/v1/items/1", {"price": 1.5}),
    ("PUT", "/v1/items/1", {"title": "Tea pot"}),
    ("PUT", "/v1/items/9", {"title": "Crème jug", "price": 9, "colours": ["red", "blue"]}),
    ("PUT", "/v1/items/2", {"price": 2.5}),
    ("DELETE", "/v1/items/2", None),
    ("DELETE", "/v1/items/3", None),
    ("PUT", "/v1/items/3", {}),
    ("DELETE", "/v1/users/bob", None),
    ("POST", "/v1/events", {"events": [{"user": "bob", "item": 9, "rating": 4}]}),
]


def fill(model, store):
    server = subprocess.Popen([*COMMAND, "serve", model, "--store", store, "--port", "0"], stderr=subprocess.PIPE)
    try:
        url = next(found[0] for line in server.stderr if (found := re.search(r"http://[\d.]+:\d+", line.decode())))
        for method, path, body in REQUESTS:
            httpx2.request(method, url + path, json=body, trust_env=False, timeout=60).raise_for_status()
    finally:
        server.terminate()
        server.wait()


with tempfile.TemporaryDirectory() as folder:
    model, store = Path(folder, "shop.recblend"), Path(folder, "store.sqlite")
    tables = [HERE / "ratings.csv", "--items", HERE / "items.csv"]
    subprocess.run([*COMMAND, "train", *tables, "--model", "popular", "--output", model], check=True)
    fill(model, store)
    fill(model, sys.argv[1])
    for file in model, store:
        (HERE / f"{file.name}.xz").write_bytes(lzma.compress(file.read_bytes()))

address = sql.make_url(sys.argv[1]).set(drivername="postgresql").render_as_string(hide_password=False)
dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", address], text=True)
statements = re.findall(r"^(?:CREATE|INSERT|ALTER) .*?;$", dump, re.MULTILINE | re.DOTALL)
(HERE / "postgres.sql").write_text("\n".join(statements).replace("public.", "") + "\n")
