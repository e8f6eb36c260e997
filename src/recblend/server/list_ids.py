"""The ids of lists. An id holds all that is needed to credit an event, so no request has to be logged.

It is signed with the store's secret, so every server of the store can read it and nobody else can make one.
"""

import binascii
import hashlib
import hmac
import random
import struct
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

MOST_POSITIONS = 100  # An id tells this many of its list's items apart.
SIGNATURE_BYTES = 12
# The time; a random number; the first rank; the list's length; how many of its items are on trial; whether it is in
# an experiment. Then come the experiment's part, the trials' places, the items' checksums and the names.
HEAD = struct.Struct("<IIIHB?")
IN_EXPERIMENT = struct.Struct("<qq")
TO_URL, FROM_URL = bytes.maketrans(b"+/", b"-_"), bytes.maketrans(b"-_", b"+/")


class Label(NamedTuple):
    """What totals are kept by."""

    placement: str
    variant: str = ""  # empty outside an experiment


class Participant(NamedTuple):
    pseudonym: int
    experiment: int


class ServedList(NamedTuple):
    """What an id says."""

    key: bytes  # the same for every spelling of the id
    time: int
    label: Label
    participant: Participant | None
    first_rank: int
    length: int
    checksums: tuple[int, ...]
    trials: bytes  # the places of the items that exploration put there

    def place_of(self, item: str) -> int | None:
        """From 0; None for an item that is not in the list. All places past the last checksum count as the first."""
        if (checksum := _checksum(item)) in self.checksums:
            return self.checksums.index(checksum)
        return MOST_POSITIONS if self.length > MOST_POSITIONS else None


class ListIds:
    def __init__(self, secret: bytes) -> None:
        self._signer = hashlib.blake2s(key=secret, digest_size=SIGNATURE_BYTES, person=b"list")
        self._hider = hashlib.blake2s(key=secret, digest_size=8, person=b"user")
        self._random = random.Random()  # The module's own could have been seeded alike in every worker.

    def make(
        self,
        label: Label,
        items: Sequence[int | str],
        time: int,
        first_rank: int = 1,
        participant: Participant | None = None,
        trials: bytes = b"",
    ) -> str:
        head = HEAD.pack(time, self._random.getrandbits(32), first_rank, len(items), len(trials), bool(participant))
        if participant is not None:
            head += IN_EXPERIMENT.pack(*participant)
        checksums = b"".join(map(_packed_checksum, items[:MOST_POSITIONS]))
        content = head + trials + checksums + _packed_label(label)
        encoded = binascii.b2a_base64(self._signature(content) + content, newline=False)
        return encoded.translate(TO_URL, b"=").decode()

    def read(self, text: str) -> ServedList | None:
        """None for anything that `make` has not made with this secret."""
        try:
            decoded = binascii.a2b_base64(text.encode().translate(FROM_URL) + b"==")
        except ValueError:
            return None
        signature, content = decoded[:SIGNATURE_BYTES], decoded[SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._signature(content)):
            return None
        time, _, first_rank, length, n_trials, is_in_experiment = HEAD.unpack_from(content)
        rest, participant = content[HEAD.size :], None
        if is_in_experiment:
            rest, participant = rest[IN_EXPERIMENT.size :], Participant(*IN_EXPERIMENT.unpack_from(rest))
        trials, rest = rest[:n_trials], rest[n_trials:]
        checksums = struct.unpack_from(f"<{min(length, MOST_POSITIONS)}H", rest)
        label = Label(*rest[2 * len(checksums) :].decode().split("\0", 1))
        return ServedList(signature, time, label, participant, first_rank, length, checksums, trials)

    def pseudonym(self, user: str) -> int:
        """Stands for a user or a session in an experiment."""
        hider = self._hider.copy()
        hider.update(user.encode())
        return int.from_bytes(hider.digest(), signed=True)

    def _signature(self, content: bytes) -> bytes:
        signer = self._signer.copy()
        signer.update(content)
        return signer.digest()


def _checksum(item: int | str) -> int:
    return zlib.crc32(str(item).encode()) & 0xFFFF


@lru_cache(2**16)
def _packed_checksum(item: int | str) -> bytes:
    return _checksum(item).to_bytes(2, "little")


@lru_cache(1024)
def _packed_label(label: Label) -> bytes:
    return "\0".join(label).encode()
