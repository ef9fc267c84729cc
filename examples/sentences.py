"""From labelled sentences to a certified classifier.

pip install ".[sentences]"
python examples/sentences.py              # on made-up requests to a help desk
python examples/sentences.py mine.csv     # on a table with the columns text and label
"""

import argparse
import csv
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import wfsl_ext

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SHOTS = 5

Encoder = Callable[[list[str]], NDArray[Any]]

# Each request joins an opening, a topic and an ending. Your own sentences will be harder.
OPENINGS = ["", "Hello, ", "Sorry to bother you, but ", "This is urgent: ", "Quick question: "]
ENDINGS = [".", ". Can you help?", ". What should I do?", ". Thanks.", ". It's the second time."]
TOPICS = {
    "billing": [
        "I was charged twice this month",
        "my invoice shows the wrong amount",
        "my card was declined",
        "there is a fee that I don't recognise",
        "I need a receipt for my last payment",
        "the price went up without notice",
    ],
    "delivery": [
        "my parcel has not arrived",
        "the tracking page has not changed for days",
        "the courier left the box at the wrong house",
        "I need to change the shipping address",
        "only half of my order came",
        "I missed the driver this morning",
    ],
    "sign-in": [
        "I forgot my password",
        "my account is locked",
        "the verification code never comes",
        "the app keeps logging me out",
        "I lost the phone with my authenticator",
        "the site says my username does not exist",
    ],
}


def made_up_requests(count: int = 300) -> list[tuple[str, str]]:
    requests = [
        (opening + topic + ending, label)
        for label, topics in TOPICS.items()
        for opening, topic, ending in itertools.product(OPENINGS, topics, ENDINGS)
    ]
    return [requests[row] for row in np.random.default_rng(0).permutation(len(requests))[:count]]


def read_table(path: Path) -> list[tuple[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        table = csv.DictReader(file)
        if not {"text", "label"} <= set(table.fieldnames or ()):
            raise SystemExit(f"{path}: needs the columns text and label")
        return [(row["text"], row["label"]) for row in table]


def certified_classifier(
    rows: list[tuple[str, str]], encode: Encoder
) -> wfsl_ext.PrototypeClassifier:
    # A sentence that appears twice is not two independent pieces of evidence.
    texts, names = zip(*dict.fromkeys(rows), strict=True)
    embeddings, labels = encode(list(texts)), np.array(names)

    random, is_shot = np.random.default_rng(0), np.zeros(len(labels), dtype=bool)
    for label in np.unique(labels):
        is_shot[random.permutation(np.flatnonzero(labels == label))[:SHOTS]] = True
    classifier = wfsl_ext.PrototypeClassifier().fit(embeddings[is_shot], labels[is_shot])

    forecast = classifier.forecast()
    low, high = forecast.interval
    print(f"Forecast from the shots alone: {forecast.accuracy:.1%} ({low:.0%} to {high:.0%})")
    low, high = forecast.ceiling_interval
    print(f"With unlimited shots: {forecast.ceiling:.1%} ({low:.0%} to {high:.0%})")

    certificate = classifier.certify(embeddings[~is_shot], labels[~is_shot])
    print(f"Right on {certificate.samples} held-out sentences: {certificate.observed:.1%}")
    print(f"Certified at 95% confidence: {certificate.lower:.1%}", *certificate.notes, sep="\n")
    return classifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", nargs="?", type=Path, help="a CSV with the columns text and label")
    parser.add_argument("--save", type=Path, metavar="FILE", help="where to keep the classifier")
    options = parser.parse_args()
    rows = read_table(options.table) if options.table else made_up_requests()
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise SystemExit('This example needs: pip install ".[sentences]"') from None

    encode = SentenceTransformer(MODEL).encode
    classifier = certified_classifier(rows, encode)
    question = "Why did you take money from me again?"
    embedding = encode([question])
    label, stability = classifier.predict(embedding)[0], classifier.bound(embedding)[0]
    print(f"{question!r} is {label}, and stays so under redrawn shots at least {stability:.0%}")
    if options.save:
        classifier.save(options.save)


if __name__ == "__main__":
    main()
