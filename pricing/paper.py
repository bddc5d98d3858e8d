"""The FashionXpert paper's price model (its Algorithm 1), kept for comparison."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from hangtag.pricing.item import Item

# These four are the paper's.
BRANDS = 35
ENOUGH_SAMPLES = 4
TREES = 10
LEAVES = 4  # which makes the paper's seven nodes
OTHER_BRAND = "(other)"


class Node(Struct, frozen=True, array_like=True):
    feature: int  # negative in a leaf
    threshold: float
    left: int
    right: int
    value: float


def squash(factor: float) -> float:
    return 1 + 0.2 * math.tanh((factor - 1) / 0.2)


def slot_keys(subclass: str, country: str, brand: str, date: str) -> tuple[str, ...]:
    return (
        f"subclass, brand, country|{subclass}|{brand}|{country}",
        f"brand, country|{brand}|{country}",
        f"subclass|{subclass}",
        f"country|{country}",
        f"brand|{brand}",
        f"month|{date[5:7]}",
    )


def appearance_of(item: Item) -> tuple[float, ...]:
    return (*item.rgb, item.complexity) if item.rgb and item.complexity is not None else ()


class PaperModel(Struct, frozen=True, kw_only=True):
    """The model of one superclass."""

    mean: float
    offers: int
    slots: dict[str, tuple[float, int]]  # mean price, and offers
    forest: list[list[Node]]
    interval: tuple[float, float] = (1, 1)  # not in the paper: held-out price over estimate

    def estimate(self, item: Item) -> tuple[dict[str, float], str, int]:
        """The factors of the price; and the slots that they rest on, with the offers in them."""
        brand = item.brand if f"brand|{item.brand}" in self.slots else OTHER_BRAND
        keys = slot_keys(item.subclass, item.country, brand, item.date)
        narrow, market, subclass, country, of_brand, month = keys

        def factor(key: str) -> float:
            return self.slots[key][0] / self.mean if key in self.slots else 1

        if narrow in self.slots:
            basis, factors = narrow, {"subclass": factor(narrow)}
        elif market in self.slots:
            basis, factors = market, {"brand": factor(market), "subclass": factor(subclass)}
        else:
            basis = of_brand
            factors = {key.partition("|")[0]: factor(key) for key in (subclass, country, of_brand)}
        factors["base"] = self.mean
        factors["month"] = squash(factor(month)) if item.date else 1
        if self.forest and (appearance := appearance_of(item)):
            guesses = [leaf_value(tree, appearance) for tree in self.forest]
            factors["look"] = squash(sum(guesses) / len(guesses) / self.mean)
        if basis in self.slots:
            return factors, basis.partition("|")[0], self.slots[basis][1]
        return factors, "superclass", self.offers


def leaf_value(tree: Sequence[Node], appearance: Sequence[float]) -> float:
    node = tree[0]
    while node.feature >= 0:
        node = tree[node.left if appearance[node.feature] <= node.threshold else node.right]
    return node.value


def nodes_of(tree: Any) -> list[Node]:
    columns = tree.feature, tree.threshold, tree.children_left, tree.children_right
    lists = (column.tolist() for column in (*columns, tree.value.ravel()))
    return [Node(*values) for values in zip(*lists, strict=True)]


def fit_forest(offers: Sequence[tuple[Item, float]]) -> list[list[Node]]:
    if not (
        seen := [
            (appearance, price) for item, price in offers if (appearance := appearance_of(item))
        ]
    ):
        return []
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(TREES, max_leaf_nodes=LEAVES, random_state=0)
    forest.fit(*map(list, zip(*seen, strict=True)))
    return [nodes_of(estimator.tree_) for estimator in forest.estimators_]


def fit_superclass(offers: Sequence[tuple[Item, float]], slots: bool = True) -> PaperModel:
    mean = math.fsum(price for _, price in offers) / len(offers)
    if not slots:
        return PaperModel(mean=mean, offers=len(offers), slots={}, forest=[])
    named = dict(Counter(item.brand for item, _ in offers if item.brand).most_common(BRANDS))
    cells = defaultdict(list)
    for item, price in offers:
        brand = item.brand if item.brand in named else OTHER_BRAND
        cells[item.subclass, item.country, brand, item.date[:7]].append(price)
    sums: dict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    for cell, prices in cells.items():
        for key in slot_keys(*cell):
            sums[key] += sum(prices)
            counts[key] += len(prices)
    means = {
        key: (round(sums[key] / count, 6), count)
        for key, count in counts.items()
        # Only the slots of several variables need enough samples.
        if count >= ENOUGH_SAMPLES or "," not in key.partition("|")[0]
    }
    return PaperModel(mean=mean, offers=len(offers), slots=means, forest=fit_forest(offers))


def fit_paper(offers: Sequence[tuple[Item, float]]) -> dict[str, PaperModel]:
    groups = defaultdict(list)
    for offer in offers:
        groups[offer[0].superclass].append(offer)
    models = {superclass: fit_superclass(group) for superclass, group in groups.items()}
    return models | {"": fit_superclass(offers, slots=False)}


def model_for(models: Mapping[str, PaperModel], item: Item) -> PaperModel:
    return models.get(item.superclass) or models[""]
