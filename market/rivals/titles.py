"""Many products' titles as sparse matrices, a row for each title and a column for each word."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import count

import numpy as np
from scipy import sparse

from hangtag.text import word_kinds
from hangtag.text.brands import LONGEST_NAME, Brands, split_line
from hangtag.text.word_kinds import CHILDREN, GENDER_OF, WORDS, Kind
from hangtag.text.words import MAX_TITLE_CHARACTERS, known_words, words_of

# After one of these, shops put the colour, their own name and keywords.
SEGMENT = re.compile(r"\s[-–—|@]|[-–—|]\s")
BRAND_STARTS_BY = 3  # words; "Men's" or "Shoes" may come before it
COMMON_FROM_BRANDS, COMMON_SHARE = 4, 0.005  # a few brands may each have an Alpha
SHORTEST_COMPOUND = 5  # letters; shorter words are two others by chance


class BrandFinder:
    def __init__(self, brands: Brands) -> None:
        self.brands, self.known = brands, brands.names.keys() - set(brands.ambiguous)
        self.starts = {key[:length] for key in self.known for length in range(1, len(key) + 1)}

    def key_and_words(self, brand: str | None, words: list[str]) -> tuple[str, set[str]]:
        """The brand's key, or none; and the words that spell it in the title."""
        key = self.brands.key(brand) if brand else ""
        for start, word in enumerate(words if key else words[:BRAND_STARTS_BY]):
            if not (key.startswith(word) if key else word in self.starts):
                continue
            for end in range(min(start + LONGEST_NAME, len(words)), start, -1):
                name = "".join(words[start:end])
                if name == key if key else name in self.known:
                    return name, set(words[start:end])
        if key and brand and (spelt := known_words(brand)) and spelt[0] in words:
            return key, set(spelt) - set(split_line(brand)[1])
        return key, set()


def binary(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    places = rows.astype(np.int32), columns.astype(np.int32)
    matrix = sparse.csr_array((np.ones(len(rows), np.float32), places), shape)
    matrix.data[:] = 1
    return matrix


def scaled(matrix: sparse.csr_array, by_column: np.ndarray) -> sparse.csr_array:
    data = matrix.data * by_column.astype(np.float32)[matrix.indices]
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt(matrix.power(2).sum(axis=1)).clip(1e-9).astype(np.float32)
    data = matrix.data / np.repeat(lengths, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def row_dots(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    return np.asarray(left.multiply(right).sum(axis=1), np.float32)


def idf_of(matrix: sparse.csr_array) -> np.ndarray:
    uses = np.bincount(matrix.indices, minlength=matrix.shape[1])
    return np.asarray(1 + np.log((1 + matrix.shape[0]) / (1 + uses)), np.float32)


class Titles:
    """A title's `name` is its first segment. Neither that nor its `words` have the brand."""

    def __init__(self, listed: Iterable[tuple[str | None, str | None]], brands: Brands) -> None:
        """From each product's title and brand."""
        numbers: dict[str, int] = defaultdict(count().__next__)
        brand_numbers: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
        ids, lengths, name_lengths, brand_ids = (array("i") for _ in range(4))
        finder = BrandFinder(brands)
        for title, brand in listed:
            segments = SEGMENT.split((title or "")[:MAX_TITLE_CHARACTERS], maxsplit=2)
            words = words_of(segments[0])
            key, spelling = finder.key_and_words(brand, words)
            later = list(map(words_of, segments[1:]))
            if later and spelling.issuperset(words):  # "Patagonia - Down Sweater"
                words = later.pop(0)
            if spelling:
                words = [word for word in words if word not in spelling]
            name_lengths.append(len(words))
            for more in later:
                words += [word for word in more if word not in spelling]
            ids.extend(map(numbers.__getitem__, words))
            lengths.append(len(words))
            brand_ids.append(brand_numbers[key])
        self.brands, self.brand_keys = np.array(brand_ids), list(brand_numbers)
        self.count, sizes = len(lengths), np.array(lengths)
        rows = np.repeat(np.arange(self.count, dtype=np.int32), sizes)
        places = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        self._index(list(numbers), np.array(ids), rows, places < np.array(name_lengths)[rows])

    def _index(self, raw: list[str], ids: np.ndarray, rows: np.ndarray, named: np.ndarray) -> None:
        self.packs = pack_sizes(raw, ids, rows, self.count)
        self.codes = codes_of(raw, ids, rows, self.count)
        numbers: dict[str, int] = defaultdict(count().__next__)
        normal = np.array([numbers[word_kinds.normal_form(word)] for word in raw], np.int32)
        ids, kept = join_compounds(raw, normal, numbers, ids, rows)
        ids, rows, named = ids[kept], rows[kept], named[kept]
        self.vocabulary = list(numbers)
        self.kinds = np.array(list(map(word_kinds.kind_of, self.vocabulary)), np.int8)
        shape = self.count, len(self.vocabulary)
        self.words, self.names = binary(rows, ids, shape), binary(rows[named], ids[named], shape)
        self.idf = idf_of(self.words) * (self.kinds != Kind.FILLER)

        families = list(dict.fromkeys(word_kinds.COLOR_OF.values()))
        bits = {word: 1 << families.index(name) for word, name in word_kinds.COLOR_OF.items()}
        self.colors = self._any(bits, ids, rows)
        self.genders = narrowed(self._any(GENDER_OF, ids, rows))
        self.used = self._any(dict.fromkeys(WORDS["used"], 1), ids, rows)
        colors = np.array([bits.get(word, 0) for word in self.vocabulary], np.int32)[ids]
        self.first_colors = np.zeros(self.count, np.int32)
        self.first_colors[rows[colors > 0][::-1]] = colors[colors > 0][::-1]

    def _any(self, bits: dict[str, int], ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each title, the bits of all its words."""
        values = np.array([bits.get(word, 0) for word in self.vocabulary], np.int32)[ids]
        found = np.zeros(self.count, np.int32)
        np.bitwise_or.at(found, rows[values > 0], values[values > 0])
        return found

    @cached_property
    def is_plain(self) -> np.ndarray:
        """For each title: after its name come only colours, codes and who it is for."""
        return np.asarray((self.words - self.names) @ np.float32(self.kinds <= Kind.NOUN) == 0)

    @cached_property
    def is_model_name(self) -> np.ndarray:
        """For each word. One that many brands use describes a garment, and names none."""
        branded = np.flatnonzero(self.brands)
        members = binary(self.brands[branded], branded, (len(self.brand_keys), self.count))
        brands = np.bincount((members @ self.words).indices, minlength=len(self.kinds))
        is_common = brands >= max(COMMON_FROM_BRANDS, COMMON_SHARE * len(self.brand_keys))
        return np.asarray(np.isin(self.kinds, (Kind.NAME, Kind.INITIALS, Kind.CODE)) & ~is_common)

    @cached_property
    def trigrams(self) -> sparse.csr_array:
        """A row for each word, so that spellings and languages that are close still meet."""
        numbers: dict[str, int] = defaultdict(count().__next__)
        rows, columns = array("i"), array("i")
        for row, word in enumerate(f" {word} " for word in self.vocabulary):
            columns.extend(numbers[word[at : at + 3]] for at in range(len(word) - 2))
            rows.extend([row] * (len(word) - 2))
        return unit_rows(binary(np.array(rows), np.array(columns), (len(self.idf), len(numbers))))


def narrowed(genders: np.ndarray) -> np.ndarray:
    """A title with both "unisex" and "kids" is for children."""
    return np.where(genders & CHILDREN, genders & CHILDREN, genders)


def join_compounds(
    raw: list[str], normal: np.ndarray, numbers: dict[str, int], ids: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where any title writes "goretex", "gore tex" becomes that. Also gives which words stay."""
    raw_numbers, size = {word: number for number, word in enumerate(raw)}, len(raw)
    compounds = {
        raw_numbers[word[:cut]] * size + raw_numbers[word[cut:]]: numbers[
            word_kinds.normal_form(word)
        ]
        for word in {*raw, *word_kinds.COMPOUNDS}
        if len(word) >= SHORTEST_COMPOUND and not word.isdigit()
        for cut in range(1, len(word))
        if word[:cut] in raw_numbers and word[cut:] in raw_numbers and word[:cut] not in GENDER_OF
    }
    pairs = ids[:-1].astype(np.int64) * size + ids[1:]
    joins = (rows[:-1] == rows[1:]) & np.isin(pairs, list(compounds))
    joins[1:] &= ~joins[:-1]
    starts, ids, kept = np.flatnonzero(joins), normal[ids], np.ones(len(ids), bool)
    ids[starts] = list(map(compounds.__getitem__, pairs[starts].tolist()))
    kept[starts + 1] = False
    return ids, kept


def pack_sizes(raw: list[str], ids: np.ndarray, rows: np.ndarray, titles: int) -> np.ndarray:
    is_pack = np.array([word.endswith(word_kinds.PACK_ENDINGS) for word in raw], bool)
    sizes, chosen = np.ones(titles, np.int32), np.unique(rows[is_pack[ids]])
    starts, ends = (np.searchsorted(rows, chosen, side).tolist() for side in ("left", "right"))
    sizes[chosen] = [
        word_kinds.pack_size(" ".join(map(raw.__getitem__, ids[start:end])))
        for start, end in zip(starts, ends, strict=True)
    ]
    return sizes


def codes_of(
    raw: list[str], ids: np.ndarray, rows: np.ndarray, titles: int
) -> list[sparse.csr_array]:
    """Of "918206-002" or "918206002": the style's first six characters, and the whole."""
    is_code = np.array([word_kinds.is_code(word) for word in raw], bool)
    places = np.flatnonzero(is_code[ids])
    styles, wholes, numbers = [], [], defaultdict[str, int](count().__next__)
    for at in places.tolist():
        code, follows = raw[ids[at]], at + 1 < len(ids) and rows[at] == rows[at + 1]
        colorway = raw[ids[at + 1]] if follows else ""
        styles.append(numbers[code[: word_kinds.STYLE_LENGTH]])
        if colorway.isdigit() and 2 <= len(colorway) <= 4:
            code += colorway
        wholes.append(numbers[code] if len(code) > word_kinds.STYLE_LENGTH else -1)
    shape, whole = (titles, len(numbers)), np.array(wholes, int)
    return [
        binary(rows[places], np.array(styles, int), shape),
        binary(rows[places][whole >= 0], whole[whole >= 0], shape),
    ]
