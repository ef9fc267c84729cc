"""Which split each class belongs to, where the files do not say."""

import hashlib
from collections.abc import Iterable

# Vinyals et al. (2016). Gurmukhi is divided between training and test.
_OMNIGLOT = {
    "train": """
    Alphabet_of_the_Magi Angelic Anglo-Saxon_Futhorc Arcadian Asomtavruli_(Georgian)
    Atemayar_Qelisayer Atlantean Aurek-Besh Avesta Balinese
    Blackfoot_(Canadian_Aboriginal_Syllabics) Braille Burmese_(Myanmar) Cyrillic Futurama Ge_ez
    Glagolitic Grantha Greek Gujarati Inuktitut_(Canadian_Aboriginal_Syllabics) Japanese_(hiragana)
    Japanese_(katakana) Korean Latin Malay_(Jawi_-_Arabic) N_Ko
    Ojibwe_(Canadian_Aboriginal_Syllabics) Sanskrit Syriac_(Estrangelo) Tagalog Tifinagh
    """,
    "val": """
    Armenian Bengali Early_Aramaic Hebrew Mkhedruli_(Georgian)
    """,
    "test": """
    Kannada Keble Malayalam Manipuri Mongolian Old_Church_Slavonic_(Cyrillic) Oriya Sylheti
    Syriac_(Serto) Tengwar Tibetan ULOG
    """,
}
_LAST_GURMUKHI_IN_TRAINING = "character41"

# Bertinetto et al. (2019).
_CIFAR_FS = {
    "train": """
    apple aquarium_fish bear bee bottle bowl boy bridge bus can castle caterpillar chair clock cloud
    cockroach couch cup dinosaur dolphin elephant forest girl hamster house kangaroo keyboard
    lawn_mower lion lizard lobster mountain mouse mushroom oak_tree orange orchid palm_tree pear
    pine_tree plate porcupine possum rabbit raccoon ray road seal shrew skunk skyscraper snake
    spider squirrel streetcar sunflower tank tiger train trout tulip turtle willow_tree wolf
    """,
    "val": """
    beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree motorcycle otter
    sea shark television tractor
    """,
    "test": """
    baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose snail
    sweet_pepper table telephone wardrobe whale woman worm
    """,
}

_HELD_OUT_SHARES = {"val": 0.16, "test": 0.20}


def _by_name(table: dict[str, str]) -> dict[str, str]:
    return {name: split for split, names in table.items() for name in names.split()}


_ALPHABETS = _by_name(_OMNIGLOT)
CIFAR_FS = _by_name(_CIFAR_FS)


def omniglot_split(alphabet: str, character: str) -> str | None:
    if alphabet == "Gurmukhi":
        return "train" if character <= _LAST_GURMUKHI_IN_TRAINING else "test"
    return _ALPHABETS.get(alphabet)


def split_by_hash(classes: Iterable[str]) -> dict[str, str]:
    """Divides any classes 64 : 16 : 20, by their names alone. Empty if a split would lack two."""
    names = sorted(classes, key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
    held_out = [
        split
        for split, share in _HELD_OUT_SHARES.items()
        for _ in range(max(2, round(share * len(names))))
    ]
    training = len(names) - len(held_out)
    return dict(zip(names, ["train"] * training + held_out, strict=True)) if training >= 2 else {}
