"""The names that people give to keys and columns, and how messages quote them."""

import mimetypes
import re
from collections.abc import Iterable

from wfsl_ext._core.listing import first_few

# Each group wins over the next. The names after the first group match in any letter case.
EMBEDDING_KEYS = (
    ("embeddings", "features", "X"),
    ("all_feats", "embedding", "feats", "x"),
    ("fts", "fea", "feas"),
)
LABEL_KEYS = ("labels", "y"), ("all_labels", "label", "targets"), ("gnd",)
# The column in which `wfsl suggest` marks its rows. A spreadsheet would translate "true".
SUGGESTED, MARKED = "suggested", "yes"
SPLITS = {"train", "val", "valid", "validation", "dev", "test", "base", "novel", "support", "query"}
NEEDED_TABLE = "What is needed is a table with the columns text and label, and a row for each text"

_SPLIT = f"({'|'.join(SPLITS)}|training|testing|eval)(_?set)?"
_ARRAY = "(x|y|z|data|inputs?|emb(ed(ding)?)?s?|feat(ure)?s?|fts|vec(tor)?s?|labels?|targets?)"
_SPLIT_ARRAY = re.compile(f"{_SPLIT}[_./]?{_ARRAY}|{_ARRAY}[_./]?{_SPLIT}")
# What Spark, Hugging Face and operating systems leave beside the data.
_NOT_A_SHARD = re.compile(
    r"(^|/)([._]|(readme|licen[sc]e)[^/]*$|(dataset_infos?|state)\.json$|thumbs\.db$)|/$", re.I
)
_TABLE = re.compile(r"\.([ct]sv|(nd)?jsonl?|parquet|feather|arrow|xlsx)(\.|$)", re.I)
_LABEL = re.compile(r"(labels?|class|category|target|intent)(_?(name|text|id|idx|index|label))?|y")
_TEXT = re.compile(
    r"([a-z]+_)?(text|sentence|utterance|message)s?"
    r"|query|question|body|content|comment|review|prompt"
)
_FILE = re.compile(r"((file|image)_?)?(name|path)s?|files?")
_VECTOR = re.compile(r"embeddings?|emb|features?|feats|vectors?|x")
_IDENTIFIER = re.compile(
    r"(.*_)?(id|idx|index|uid|uuid)|row(_?(id|names?|num|number))?|unnamed:?_\d+(\.\d+)?"
    r"|(index_)?level_\d+|#|no\.?|nr\.?"
)
_MOST_QUOTED = 8
_LONGEST_QUOTE = 60


def plain(name: str) -> str:
    """One spelling for `Class Name`, `class-name` and `className`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[:1000])  # Any cell may be tried as a name.
    return re.sub(r"[\s_-]+", "_", spaced).strip("_").casefold()


def is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(plain(name)) or _LABEL.fullmatch(name.strip().casefold()))


def is_text(name: str) -> bool:
    return bool(_TEXT.fullmatch(plain(name))) and not is_label(name)


def is_description(name: str) -> bool:
    return is_text(name) or bool(re.fullmatch(r"(.*_)?(desc(ription)?|definition)s?", plain(name)))


def is_table(name: str) -> bool:
    return bool(_TABLE.search(name))


def is_picture(name: str) -> bool:
    return (mimetypes.guess_type(name)[0] or "").startswith("image/")


def tells_rows_apart(key: str) -> bool:
    """Whether an array of this name would hold the ids, texts or file names of the rows."""
    return is_identifier(key.removesuffix("s")) or is_text(key) or bool(_FILE.fullmatch(plain(key)))


def is_vector(name: str) -> bool:
    return bool(_VECTOR.fullmatch(name.strip().casefold()))


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(plain(name)))


def names_a_split(key: object) -> bool:
    """Such as `test`, `train_x` or `X_val`."""
    return key in SPLITS - {"dev"} or bool(_SPLIT_ARRAY.fullmatch(plain(str(key))))


def shard_names(names: Iterable[str]) -> list[str]:
    """The files of data among these, in order, with `part-2` before `part-10`."""
    shards = sorted(name for name in names if not _NOT_A_SHARD.search(name))
    return sorted(shards, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def quote(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."


def quote_all(values: Iterable[object]) -> str:
    items = list(values)
    return first_few(map(quote, items), len(items), _MOST_QUOTED) or "(none)"
