"""Fetches ml-latest-small from GroupLens, once."""

import shutil
import tempfile
from pathlib import Path
from zipfile import BadZipFile

import pooch

from recblend.errors import DataError

NAME = "ml-latest-small"
ADDRESS = f"https://files.grouplens.org/datasets/movielens/{NAME}.zip"
# Of the release of 26 September 2018. GroupLens may replace it under the same address.
SHA256 = {
    "README.txt": "63d22ac138e80fae37021797ed8e1b9424b5239dc576a137422adf783ae3f404",
    "movies.csv": "5a5f32dd9bb3797b8e728a1b98958789d2b13f294a69fdfbc5727f8a9611aa07",
    "ratings.csv": "aa289ca83157595d0df6aea1be6a4ded676ddc4385472e8313a8ed9805352646",
    "tags.csv": "92a9f8bb7916dceef6151209845788c3643f794dfa79d1feaec7121b5960399d",
}
TABLES = ("ratings", "movies", "tags")
TERMS = """MovieLens is published by GroupLens, at the University of Minnesota, for research. Its terms, in short:
  - No commercial or revenue-bearing use without GroupLens's permission.
  - A publication must cite Harper and Konstan (2015), "The MovieLens Datasets: History and Context".
  - Pass it on only under the same terms, and imply no endorsement. It comes with no warranty."""


def cache_folder() -> Path:
    return Path(pooch.os_cache("recblend")) / NAME


def damaged_files(folder: Path) -> list[str]:
    """Those that are missing, or are not what they should be."""
    hashes = {name: pooch.file_hash(str(folder / name)) for name in SHA256 if (folder / name).is_file()}
    return [name for name, expected in SHA256.items() if hashes.get(name) != expected]


def download(folder: Path) -> None:
    """Only files whose hashes have been checked reach the folder."""
    pooch.get_logger().setLevel("WARNING")  # It would advise on a hash for the archive.
    unzip = pooch.Unzip([f"{NAME}/{name}" for name in SHA256], extract_dir=".")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            pooch.retrieve(ADDRESS, None, "archive.zip", scratch, unzip)
            if damaged := damaged_files(Path(scratch, NAME)):
                raise DataError(
                    f"{ADDRESS} is not the release that recblend knows: the hash of {damaged[0]} differs. "
                    "Nothing was kept. To use it anyway, download it and give its files to 'recblend train'."
                )
            shutil.copytree(Path(scratch, NAME), folder, dirs_exist_ok=True)
        except (OSError, BadZipFile) as error:
            raise DataError(f"Cannot fetch {ADDRESS}: {error}. 'recblend demo' needs no network.") from error
