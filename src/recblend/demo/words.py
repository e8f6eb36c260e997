"""What the generated films are called and tagged. For each genre: adjectives, nouns, places and tags."""

from typing import NamedTuple


class Words(NamedTuple):
    adjectives: list[str]
    nouns: list[str]
    places: list[str]
    tags: list[str]

    @classmethod
    def of(cls, *lists: str) -> Words:
        return cls(*(words.split(", ") for words in lists))


GENRES = {
    "Action": Words.of(
        "Iron, Reckless, Burning, Rogue, Double, Crimson, Unbroken, Final",
        "Courier, Getaway, Convoy, Pursuit, Ransom, Crossfire, Marshal, Gambit",
        "Harbour Nine, the Red Zone, Cinder Bridge, Sector Twelve, Port Vesper",
        "car chase, heist, martial arts, spies, revenge, stunts",
    ),
    "Adventure": Words.of(
        "Uncharted, Golden, Sunken, Wandering, Emerald, Distant, Windswept, Northern",
        "Compass, Voyage, Cartographer, Expedition, Caravan, Summit, Albatross, Atlas",
        "the Amber Coast, Skyfell Pass, the Salt Road, Cape Meridian, the Outer Isles",
        "treasure, pirates, survival, jungle, mountains, road trip",
    ),
    "Animation": Words.of(
        "Little, Clockwork, Paper, Brave, Woolly, Tiniest, Patchwork, Sleepy",
        "Otter, Dragon, Teapot, Penguin, Firefly, Badger, Balloon, Giant",
        "Bramble Wood, Puddle Town, Cloudberry Hill, Thimble Lane, Moss Hollow",
        "talking animals, fairy tale, musical, stop motion, friendship, magic",
    ),
    "Comedy": Words.of(
        "Accidental, Reluctant, Second-Best, Awkward, Honorary, Borrowed, Hopeless, Part-Time",
        "Mayor, Best Man, Landlord, Reunion, Uncle, Dentist, Picnic, Tuba",
        "Lower Piddling, Flat 4B, Camp Wobble, Gravy Street, the Grand Majestic",
        "slapstick, satire, odd couple, deadpan, workplace, farce",
    ),
    "Drama": Words.of(
        "Quiet, Bitter, Unspoken, Late, Ordinary, Faithful, Winter, Fading",
        "Orchard, Inheritance, Harvest, Daughter, Verdict, Piano Tuner, Promise, Ferryman",
        "Alder Creek, Mercy Street, the Low Fields, Saint Brannock, Linden House",
        "family secrets, coming of age, courtroom, small town, period piece, bittersweet",
    ),
    "Horror": Words.of(
        "Hollow, Pale, Whispering, Drowned, Nameless, Crooked, Sleepless, Hungry",
        "Cellar, Lodger, Scarecrow, Lullaby, Attic, Marionette, Vigil, Well",
        "Blackmere, Gallows Farm, Wraith Lake, Room Thirteen, Harrow Chapel",
        "haunted house, folk horror, vampires, slow burn, monsters, gothic",
    ),
    "Mystery": Words.of(
        "Vanishing, Seventh, Locked, Velvet, Missing, Midnight, Counterfeit, Silent",
        "Alibi, Witness, Cipher, Heiress, Inspector, Telegram, Passenger, Ledger",
        "Foxglove Manor, Platform Six, Lantern Row, the Hotel Marlowe, Raven Quay",
        "whodunit, noir, twist ending, detective, conspiracy, cold case",
    ),
    "Romance": Words.of(
        "Summer, Unsent, Tender, Moonlit, Almost Perfect, April, Stolen, Lavender",
        "Postcard, Waltz, Bookshop, Serenade, Florist, Rendezvous, Valentine, Duet",
        "Lisbon, the Rue des Lilas, Honeysuckle Bay, Trieste, Willow Pier",
        "second chance, love letters, wedding, opposites attract, first love, tearjerker",
    ),
    "Sci-Fi": Words.of(
        "Orbital, Synthetic, Parallel, Infinite, Neon, Frozen, Quantum, Solar",
        "Signal, Colony, Android, Paradox, Starship, Beacon, Archive, Horizon",
        "Europa Station, Tau Ceti, the Ninth Moon, New Kepler, the Oort Line",
        "time travel, first contact, robots, dystopia, space opera, cyberpunk",
    ),
}
# With the share of the films that are named so.
TITLES = {
    "The {adjective} {noun}": 0.3,
    "{adjective} {noun}": 0.15,
    "The {noun} of {place}": 0.22,
    "The {adjective} {noun} of {place}": 0.15,
    "The {noun} and the {other}": 0.15,
    "Return to {place}": 0.03,
}
DIRECTORS = [
    f"{first} {last}"
    for first in ("Ines", "Tomas", "Amara", "Kenji", "Odile", "Rafi")
    for last in ("Quillfeather", "Marrowby", "Vantongel", "Okonsaye", "Lindenhaus", "Castellune")
]
