"""Refits the model of whether two titles are one product: `python -m tools.title_matching DATA`."""

import csv
from pathlib import Path
from typing import Any

import click
import msgspec
import numpy as np
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier

from hangtag.market.rivals import same
from hangtag.market.rivals.titles import Titles
from hangtag.pricing.book import starter_book
from tools import made_up_titles

MADE_UP = 7000  # more would outweigh the real pairs
MODELS = Path(__file__).parent.parent / "market/rivals/same.json"


def save(name: str, weights: list[np.ndarray], biases: list[np.ndarray]) -> None:
    models: dict[str, Any] = msgspec.json.decode(MODELS.read_bytes()) if MODELS.exists() else {}
    models[name] = same.Network(
        *([layer.astype(float).round(3).tolist() for layer in one] for one in (weights, biases))
    )
    MODELS.write_bytes(msgspec.json.encode(models) + b"\n")


def examples(pairs: list[tuple[str | None, str, str]]) -> tuple[np.ndarray, np.ndarray]:
    """The features of each brand and pair of titles, and a number for its first title."""
    listed = list(dict.fromkeys((title, brand) for brand, *both in pairs for title in both))
    rows = {one: row for row, one in enumerate(listed)}
    left, right = np.array([[rows[title, brand] for title in both] for brand, *both in pairs]).T
    return same.features(Titles(listed, starter_book().brands), left, right), left


@click.command()
@click.argument("data", type=Path)
def main(data: Path) -> None:
    with open(data / "title_pairs.csv", encoding="utf-8") as file:
        real = [row for row in csv.DictReader(file) if row["split"] == "train"]
    made_up = list(made_up_titles.pairs(MADE_UP))
    of_real, groups = examples([(None, row["mine"], row["theirs"]) for row in real])
    features = np.vstack([of_real, examples([pair[:3] for pair in made_up])[0]])
    truth = np.array([row["same"] == "1" for row in real] + [pair.same for pair in made_up])
    groups = np.concatenate([groups, -1 - np.arange(MADE_UP)])
    network = MLPClassifier((48,), alpha=0.1, learning_rate_init=0.003, random_state=0)
    folds = GroupKFold(4)
    held_out = cross_val_predict(network, features, truth, groups=groups, cv=folds)
    print(f"F1 on held-out real pairs: {f1_score(truth[: len(real)], held_out[: len(real)]):.3f}")
    network.fit(features, truth)
    save("by_title", network.coefs_, network.intercepts_)


if __name__ == "__main__":
    main()
