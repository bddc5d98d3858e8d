import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import BernoulliNB

import hangtag
from hangtag.text import fit
from hangtag.text.classifier import probabilities
from tests.support.helpers import hangtag as command
from tests.support.helpers import json_lines


@pytest.mark.parametrize(
    ("product", "superclass", "subclass"),
    [
        ({"title": "Slim dress shirt"}, "shirt", "formal-shirt"),
        ({"title": "Belted shirt dress"}, "dress", "shirt-dress"),
        ({"title": "Short-sleeve shirt with tie"}, "shirt", "casual-shirt"),
        ({"title": "Bootcut jeans"}, "bottom", "jeans"),
        ({"title": "Polo cable-knit jumper", "brand": "Polo"}, "knitwear", "sweater"),
        ({"title": "U.S. Polo Assn. chinos"}, "bottom", "trousers"),
        ({"title": "Wickelkleid mit Gürtel"}, "dress", "wrap-dress"),
        ({"title": "Robe chemise en lin"}, "dress", "shirt-dress"),
        ({"title": "Pantalón corto vaquero"}, "bottom", "shorts"),
        ({"title": "Felpa con cappuccio"}, "top", "hoodie"),
        ({"title": "Leather dress shoes"}, None, None),
        ({"title": "C-GOOLE"}, None, None),
        ({"title": "C-GOOLE", "category": "Herren > Sakkos"}, "suit", "blazer"),
        ({"title": "C-GOOLE", "category": "Coats & Jackets"}, "outerwear", None),
        ({"title": "C-GOOLE", "category": "Skirts & Shorts"}, None, None),
    ],
)
def test_the_lexicon(product, superclass, subclass):
    (found,) = hangtag.classify(product)
    assert (found.superclass, found.subclass) == (superclass, subclass)


def test_a_bare_shirt_gets_two_labels():
    (found,) = json_lines("classify", "-", input="id;Name\n007;Blue shirt\n")
    assert list(found.values()) == ["007", "upper", "shirt", "casual-shirt", "formal-shirt"]


def test_stored_arrays_predict_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    x = sparse.csr_array((rng.random((300, 12)) < 0.3).astype(np.float32))
    y, columns = (x @ np.arange(12)).astype(int) % 3, np.arange(2, 12)
    forest = RandomForestClassifier(200, min_samples_leaf=3, random_state=1000)
    for ours, theirs in ((fit.naive_bayes, BernoulliNB()), (fit.random_forest, forest)):
        expected = theirs.fit(x[:, columns], y).predict_proba(x[:, columns])
        assert probabilities(ours(x, y, columns), x) == pytest.approx(expected, abs=1e-3)


def test_a_users_own_labels_are_learned_and_compared(tmp_path):
    marks = {"upper,angrakha": "wrapped", "upper,achkan": "buttoned", "lower,dhoti": "draped"}
    rows = [
        f"{label},{'long' if 'upper' in label and n % 3 == 0 else mark} w{n % 40} v{n % 7}"
        for n in range(150)
        for label, mark in marks.items()
    ]
    (tmp_path / "labelled.csv").write_text("\n".join(["Zone,Label,Title", *rows]))
    report = command("classify-fit", tmp_path / "labelled.csv", "--out", tmp_path / "model").stdout
    assert [line.split()[0] for line in report.splitlines()[1:]] == list(fit.CLASSIFIERS)
    titles = ({"title": title} for title in ("Draped", "buttoned", "long", "C-GOOLE"))
    draped, buttoned, long, unknown = hangtag.classify(
        titles, model=tmp_path / "model", threshold=0.3
    )
    assert (draped.zone, draped.subclass, buttoned.subclass) == ("lower", "dhoti", "achkan")
    assert {long.subclass, long.alternative} == {"angrakha", "achkan"}
    assert buttoned.alternative is unknown.subclass is None
