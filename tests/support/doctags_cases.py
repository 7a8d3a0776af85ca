"""Seeded DocTags, well and badly formed. scripts/make_markdown_references.py records their Markdown."""

import hashlib
import random
from pathlib import Path

REFERENCES = Path(__file__).resolve().parents[1] / "markdown" / "references.json"
SEEDS = range(1000)

WORDS = "Total the of Größe 東京 مرحبا 🙂 snake_case _lead \\_kept R&D &amp; a|b *star* # 1. `tick` ``` $5 x^2"
WORDS = [*WORDS.split(), "![a_b](c_d.png)", "![open_", "](", "p > 0.05", "p < 0.05", "<>"]
WORDS += ["\n", "\n\n", "\n\n\n", "\u00a0", "\u3000", "  "]
NUMBERS = "0 7 -3 +12 8.9 .5 5. 83,879 1,234,567.89 -1,000. 1e5 2E-3 1e999 1_000 007 inf -Inf NaN True False ٤٢"
NUMBERS = f"{NUMBERS} 1,23 1234,567 1.2.3 12% - +inf infinity 1__0 _1 0x1f . 1e --1".split()
TEXTS = "text text text title caption footnote formula page_header page_footer checkbox_selected checkbox_unselected"
TEXTS = [*TEXTS.split(), *(f"section_header_level_{level}" for level in range(1, 7))]
CLASSES = ["logo", "other", "bar_chart", "dot_line", "hbar_categorical", "qr_code"]
CLASSES += ["chemistry_markush_structure", "map"]


def digest(markdown):
    return hashlib.sha256(markdown.encode()).hexdigest()[:10]


class Page:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, make, least, most):
        return [make() for _ in range(self.random.randint(least, most))]

    def words(self, least=0):
        return " ".join(self.some(lambda: self.random.choice(WORDS), least, 5))

    def element(self, name, content):
        box = "".join(f"<loc_{self.random.randrange(500)}>" for _ in range(4 if self.chance(0.9) else 2))
        return f"<{name}>{box}{content}</{name}>"

    def text(self, names=TEXTS):
        return self.element(self.random.choice(names), self.words())

    def code(self):
        language = self.random.choice(["", "<_Python_>", "<_C++_>", "<_unknown_>", "<__>"])
        listing = self.random.choice(["", "if a < b:\n    f(x_y)", "#include <stdio.h>", "`"])
        return self.element("code", language + listing + self.words() + self.notes(captions=0))

    def listing(self):
        items = self.some(lambda: self.listing() if self.chance(0.1) else self.text(["list_item"]), 0, 4)
        name = self.random.choice(["ordered_list", "unordered_list"])
        return f"<{name}>" + "\n".join(items) + f"</{name}>"

    def notes(self, captions=1):
        return "".join(self.some(lambda: self.text(["caption"] * captions + ["footnote"]), 0, 2))

    def cells(self):
        numeric = self.some(lambda: self.chance(0.6), 1, 4)
        rows = []
        for row in range(self.random.randint(1, 5)):
            cells = []
            for column, is_numeric in enumerate(numeric):
                joins = (
                    ["<ecel>"] + ["<lcel>"] * (column > 0) + ["<ucel>"] * (row > 0) + ["<xcel>"] * (row * column > 0)
                )
                tag = self.random.choice(["<fcel>", "<fcel>", "<ched>", "<rhed>", "<srow>"])
                text = self.random.choice(NUMBERS) if is_numeric else self.words()
                cells.append(self.random.choice(joins) if self.chance(0.25) else tag + text)
            rows.append("".join(cells[: -1 if self.chance(0.05) else None]) + "<nl>")
        return "".join(rows)

    def table(self):
        return self.element("otsl", self.cells() + self.notes())

    def picture(self):
        classes = "".join(self.some(lambda: f"<{self.random.choice(CLASSES)}>", 0, 2))
        if self.chance(0.4):
            return self.element("chart", classes + self.cells() + self.notes())
        return self.element("picture", classes + self.notes())

    def inline(self):
        return self.element(
            "inline", "".join(self.some(lambda: self.code() if self.chance(0.3) else self.text(), 0, 3))
        )

    def other(self):
        pair = self.element("key_0", "Name<link_1>") + self.element("value_1", "Ada")
        return self.random.choice(
            [self.element("key_value_region", pair), self.text(["paragraph", "list_item", "form"]), "<page_break>"]
        )

    def doctags(self):
        makers = [self.text, self.text, self.table, self.table, self.listing, self.code, self.picture, self.inline]
        page = (
            "<doctag>" + "\n".join(self.some(lambda: self.random.choice([*makers, self.other])(), 1, 4)) + "</doctag>"
        )
        return page[: self.random.randrange(len(page))] if self.chance(0.15) else page  # as a limit cuts it


def generated(seed):
    return Page(seed).doctags()
