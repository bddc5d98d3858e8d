"""Judges pairs of products: how alike they are, and whether they are the very same."""

from typing import NamedTuple

import numpy as np

from hangtag.market.corrections.matches import CorrectedMatches
from hangtag.market.rivals import same
from hangtag.market.rivals.assortment import Assortment, numbered
from hangtag.market.rivals.candidates import Candidates, Rows
from hangtag.market.rivals.titles import Titles, row_dots, scaled
from hangtag.text.word_kinds import CHILDREN, Kind

CATEGORY_SHARE = 0.45  # of the likeness by text; the rest is the words'
SAME_SUBCLASS, SAME_SUPERCLASS, OTHER_SUBCLASS, SAME_NOUN = 1, 0.7, 0.3, 0.5
# Two garments of one kind reach it with no word in common, and of neighbouring kinds with a few.
LEAST_LIKENESS = 0.25
# What is left of a likeness when these differ. They order the rivals, and exclude none.
OTHER_BRAND, OTHER_ATTRIBUTE, OTHER_AGE, OTHER_COUNTRY = 0.8, 0.9, 0.6, 0.9
SAME_FROM_COSINE = 0.1  # titles with less in common are never one product
SURE_BY_GTIN, SURE_BY_CODE = 1.0, 0.98  # a maker may use one code for a whole line
OWN_CODE_FROM = 6  # characters; a shorter code is only unique within its brand
LEAST_SCORE = 0.1  # below it, a probability says less about a rival than its likeness does


class Matches(NamedTuple):
    """By product, and the best first."""

    mine: Rows
    theirs: Rows
    score: np.ndarray
    likeness: np.ndarray
    same: np.ndarray

    def only(self, kept: np.ndarray) -> Matches:
        return Matches(*(column[kept] for column in self))

    @property
    def ranks(self) -> np.ndarray:
        return np.arange(len(self.mine)) - np.searchsorted(self.mine, self.mine)


def differ(values: np.ndarray, left: Rows, right: Rows) -> np.ndarray:
    return same.agree_or_differ(values[left], values[right])[1]


def agree(values: np.ndarray, left: Rows, right: Rows) -> np.ndarray:
    return same.agree_or_differ(values[left], values[right])[0]


def is_among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """`np.isin` would sort a million products again for each block of ours."""
    return np.asarray(ordered.searchsorted(values, "right") > ordered.searchsorted(values))


def name_hashes(titles: Titles) -> np.ndarray:
    """The same for two titles of one brand whose names have the same words."""
    dice, is_naming = np.random.default_rng(0), np.isin(titles.kinds, same.NAMING)
    of_words, of_brands = (
        dice.integers(2**56, size=len(one), dtype=np.uint64)
        for one in (is_naming, titles.brand_keys)
    )
    hashes = titles.names.astype(np.uint64) @ (of_words * is_naming) + of_brands[titles.brands]
    return np.asarray(hashes)


class Matcher:
    def __init__(self, products: Assortment) -> None:
        self.products, self.titles = products, products.titles
        self.candidates = Candidates(products)
        corrections = products.selected.catalogue.corrections.state.of("match")
        self.corrected = CorrectedMatches(products.table, corrections)
        self.is_titled = np.diff(self.titles.words.indptr) > 0
        self.ids = numbered(products.table["id"])[0]
        # A non-garment is a zone of its own.
        self.worn_on = (products.zones + 1) * (products.superclasses > 0)
        self.names, self.is_plain = name_hashes(self.titles), self.titles.is_plain
        self.gendered = self.names + (products.genders.astype(np.uint64) << 32)
        at_shops = self.gendered + products.shops.astype(np.uint64)
        self.names_at_shops = np.sort(at_shops[self.is_plain])

    def _other_brands(self, left: Rows, right: Rows) -> np.ndarray:
        """A line such as Nike SB may be filed under its house."""
        brands, keys = self.titles.brands, self.titles.brand_keys
        found = differ(brands, left, right)
        pairs = brands[left[found]].astype(np.int64) * len(keys) + brands[right[found]]
        distinct, places = np.unique(pairs, return_inverse=True)
        names = (sorted((keys[n // len(keys)], keys[n % len(keys)])) for n in distinct.tolist())
        found[found] = np.array([len(a) < 4 or not b.startswith(a) for a, b in names], bool)[places]
        return found

    def _are_comparable(self, left: Rows, right: Rows) -> np.ndarray:
        """Men's is not women's, a three-pack is not a single, and used is not new."""
        titles, ours, theirs = self.titles, *(self.products.genders[one] for one in (left, right))
        return np.asarray(
            ((ours & theirs > 0) | (ours == 0) | (theirs == 0))
            & (titles.packs[left] == titles.packs[right])
            & (titles.used[left] == titles.used[right])
        )

    def _are_told_apart(self, left: Rows, right: Rows) -> np.ndarray:
        """A shop that lists both "Atom Hoodie" and "Atom Pullover Hoodie" sells two products.

        So does one that lists "Atom Hoodie" and "Atom Hoodie - Women's".
        """
        names, shops = self.gendered, self.products.shops.astype(np.uint64)
        either = [
            is_among(names[one] + shops[other], self.names_at_shops)
            for one, other in ((left, right), (right, left))
        ]
        both_known = self.is_plain[left] & self.is_plain[right]
        return np.asarray(both_known & (names[left] != names[right]) & np.any(either, axis=0))

    def _by_category(self, left: Rows, right: Rows) -> tuple[np.ndarray, np.ndarray]:
        """How well their kinds agree, and where they rule each other out."""
        products, nouns = self.products, scaled(self.titles.words, self.titles.kinds == Kind.NOUN)
        garments = products.is_garment[left] & products.is_garment[right]
        kin = garments & agree(products.superclasses, left, right)
        same_noun, has_noun = row_dots(nouns[left], nouns[right]) > 0, nouns.sum(axis=1) > 0
        agreement = np.select(
            [
                kin & agree(products.subclasses, left, right),
                kin & differ(products.subclasses, left, right),
                kin,
                same_noun & ~garments,
            ],
            [SAME_SUBCLASS, OTHER_SUBCLASS, SAME_SUPERCLASS, SAME_NOUN],
        )
        other_thing = ~garments & has_noun[left] & has_noun[right] & ~same_noun
        return agreement, differ(products.superclasses, left, right) | other_thing

    def _by_title_or_code(
        self, left: Rows, right: Rows, cosines: np.ndarray, possible: np.ndarray
    ) -> np.ndarray:
        """The probability that they are one product."""
        titles, codes = self.titles, self.candidates
        one_brand, found = agree(titles.brands, left, right), np.zeros(len(left), np.float32)
        asked = np.flatnonzero(possible & (cosines >= SAME_FROM_COSINE))
        # With no model's name in common, one brand has to describe them in the very same words.
        described = one_brand & (self.names[left] == self.names[right])
        asked = asked[described[asked] | same.names_a_model(titles, left[asked], right[asked])]
        asked = asked[~same.name_other_models(titles, left[asked], right[asked])]
        asked = asked[~self._are_told_apart(left[asked], right[asked])]
        found[asked] = same.probabilities(titles, left[asked], right[asked])
        by_code = agree(codes.mpns, left, right)
        by_code &= one_brand | (codes.mpn_lengths[left] >= OWN_CODE_FROM)
        found[possible & by_code] = SURE_BY_CODE
        by_gtin = agree(codes.gtins, left, right) & (titles.used[left] == titles.used[right])
        return np.where(by_gtin, SURE_BY_GTIN, found)

    def _hubness(self, left: Rows, right: Rows, photos: np.ndarray) -> np.ndarray:
        """How much nearer the rival's photo is to another product of our shop. NaN gives zero.

        Some photos are near to many. Taking this off is cross-domain similarity local scaling.
        """
        found, asked = np.zeros(len(left), np.float32), np.flatnonzero(~np.isnan(photos))
        own = np.flatnonzero(np.isin(self.products.shops, self.products.shops[left[asked]]))
        found[asked] = self.products.photos.closest(right[asked], own) - photos[asked]
        return found.clip(0)

    def judge(self, left: Rows, right: Rows) -> Matches:
        """Without the pairs that are no rivals."""
        products, words = self.products, self.candidates.words
        cosines, photos = row_dots(words[left], words[right]), products.photos.likeness(left, right)
        by_category, other_kinds = self._by_category(left, right)
        by_text = CATEGORY_SHARE * by_category + (1 - CATEGORY_SHARE) * cosines
        titled, pictured = self.is_titled[left] & self.is_titled[right], ~np.isnan(photos)
        likeness = np.where(pictured, np.where(titled, (by_text + photos) / 2, photos), by_text)
        # A photo may take a knit for a top, so without titles the zone alone has to agree.
        other_kinds &= titled | ~pictured | differ(products.zones, left, right)

        comparable = self._are_comparable(left, right)
        possible = comparable & ~self._other_brands(left, right)
        possible &= ~differ(self.worn_on, left, right)
        score = self._by_title_or_code(left, right, cosines, possible)
        is_same = score >= 0.5
        hubness = self._hubness(left, right, np.where(titled, np.nan, photos))
        by_photo = same.photo_probabilities(np.nan_to_num(photos) - hubness)
        by_photo *= pictured & ~titled & possible
        score = np.maximum(score, by_photo).astype(float).round(2)
        kept = is_same | (comparable & ~other_kinds & (likeness >= LEAST_LIKENESS))

        likeness -= hubness
        is_child = products.genders & CHILDREN > 0
        for share, differs in [
            (OTHER_BRAND, self.titles.brands[left] != self.titles.brands[right]),
            (OTHER_AGE, is_child[left] != is_child[right]),
            (OTHER_COUNTRY, differ(products.countries, left, right)),
            *((OTHER_ATTRIBUTE, differ(one, left, right)) for one in products.attributes),
        ]:
            likeness = likeness * np.where(differs, share, 1)
        score *= score >= LEAST_SCORE

        said_same, said_similar, said_different = self.corrected.verdicts(left, right)
        is_rival = said_same | said_similar
        likeness = np.where(is_rival & ~kept, likeness.clip(LEAST_LIKENESS), likeness)
        score[is_rival], is_same[is_rival] = said_same[is_rival], said_same[is_rival]
        kept = (kept | is_rival) & ~said_different
        return Matches(left, right, score, likeness.clip(0, 1), is_same).only(kept)

    def __call__(self, mine: Rows, theirs: Rows, top: int) -> Matches:
        pairs = self.corrected.added_to(self.candidates(mine, theirs, top), mine, theirs)
        found, products = self.judge(*pairs), self.products
        # A rival that sells in many countries counts once: in this one, if it is there.
        abroad = products.countries[found.mine] != products.countries[found.theirs]
        keys = self.ids[found.theirs], products.shops[found.theirs], found.mine
        order = np.lexsort((abroad, *keys))
        found = found.only(order[np.any([np.diff(key[order], prepend=-1) for key in keys], axis=0)])
        # One that a correction made a rival comes first, or it might be cut off.
        is_found = ~self.corrected.are_changed(found.mine, found.theirs)
        ranks = found.theirs, -found.likeness, -found.score, is_found, ~found.same, found.mine
        return found.only(np.lexsort(ranks))
