"""Workbooks, as openpyxl writes them and as other programs do."""

import datetime
import io
import zipfile

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904


def workbook(rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(file := io.BytesIO())
    return file.getvalue()


def with_parts(content, parts):
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name, part in ({name: old.read(name) for name in old.namelist()} | parts).items():
            new.writestr(name, part)
    return file.getvalue()


def with_rows(rows, texts=""):
    links = "".join(
        f'<Relationship Id="{name}" Type="http://x/{kind}" Target="{target}"/>'
        for name, kind, target in [("rId1", "worksheet", "worksheets/sheet1.xml"), ("s", "sharedStrings", "/xl/T.xml")]
    )
    parts = {
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        "xl/worksheets/sheet1.xml": f"<x:worksheet><x:sheetData>{rows}</x:sheetData><x:rowBreaks/></x:worksheet>",
        "xl/T.xml": f"<sst>{texts}</sst>",
    }
    return with_parts(workbook([]), parts)


def test_a_sheet_is_read_as_its_csv_would_be(read):
    rows = [
        ["Stock"],
        [],
        [None, "image", "label", "mass"],
        [None, None, None, "kg"],
        [None, " a.jpg ", 'x\t"y"\nz', 2],
    ]
    rows += [[], [None, "b.jpg", None, 0.1 + 0.2, "late"], [None, "Total", None, 2.3]]
    table = read(workbook(rows), "image", "label", "mass", "column 5", name="t.xlsx")
    assert table.rows == [["a.jpg", 'x\t"y"\nz', "2", None], ["b.jpg", None, "0.3", "late"]] and table.lines == [5, 7]
    assert all(
        words in table.notes for words in ("taken to be row 3", "row 4: is taken to be a row of units", "totals")
    )


@pytest.mark.parametrize("epoch", [None, CALENDAR_MAC_1904])
def test_values_are_what_their_formats_mean(read, epoch):
    cells = [
        (datetime.date(2024, 2, 29), "mm-dd-yy", "2024-02-29"),
        (datetime.datetime(1999, 12, 31, 23, 59, 58), "[$-409]d\\-mmm\\-yy h:mm", "1999-12-31 23:59:58"),
        (datetime.time(7, 5), "h:mm", "07:05:00"),
        (datetime.timedelta(hours=30), "[h]:mm", "30:00:00"),
        (7, "000", "007"),
        (0.075, "0.00%", "7.5%"),
        (-1234.5, '#,##0.00 "days";[Red]-#,##0.00', "-1234.5"),
        (123456789012345, "General", "123456789012345"),
        (True, "General", "TRUE"),
    ]

    def change(book):
        book.epoch = epoch or book.epoch
        for cell, (_, form, _) in zip(book.active[2], cells, strict=True):
            cell.number_format = form

    content = workbook([[f"c{n}" for n in range(len(cells))], [value for value, _, _ in cells]], change)
    assert read(content, name="t.xlsx").rows == [[text for _, _, text in cells]]


def test_a_cell_merged_down_is_the_value_of_each_row(read):
    rows = [["image", "label"], ["a.jpg", "cat"], ["b.jpg"], ["c.jpg"]]
    table = read(workbook(rows, lambda book: book.active.merge_cells("B2:B3")), name="t.xlsx")
    assert table.rows == [["a.jpg", "cat"], ["b.jpg", "cat"], ["c.jpg", None]]


def test_the_sheet_with_the_table_is_found(read):
    def change(book):
        book.create_sheet("Empty")
        for title in ("Old", "Photos"):
            sheet = book.create_sheet(title)
            sheet.append(["image"])
            sheet.append([f"{title}.jpg"])
        book["Old"].sheet_state = "hidden"

    table = read(workbook([["About this file"], ["Made in May"]], change), "image", name="t.xlsx")
    assert table.rows == [["Photos.jpg"]] and "of its 2 sheets, only 'Photos' is read" in table.notes


def test_prefixes_shared_texts_and_formulas_of_other_writers(read):
    texts = "<si><t>image</t></si><si/>"
    texts += "<si><r><t>a</t></r><r><t> </t></r><r><t>b_x000A_&amp;</t></r><rPh><t>x</t></rPh></si>"
    rows = '<x:row><x:c t="s"><x:v>0</x:v></x:c><x:c t="inlineStr"><x:is><x:t>n</x:t></x:is></x:c></x:row><x:row/>'
    rows += '<x:row><x:c t="s"><x:v>2</x:v></x:c><x:c><x:f>1+1</x:f><x:v>2.0</x:v></x:c></x:row>'
    table = read(with_rows(rows, texts), name="t.xlsx")
    assert (table.columns, table.rows, table.lines) == (["image", "n"], [["a b\n&", "2"]], [3])


def test_a_long_sheet_is_read_whole(read):
    rows = "".join(f'<x:row><x:c t="str"><x:v>{n}.jpg</x:v></x:c></x:row>' for n in range(12_000))
    table = read(with_rows('<x:row><x:c t="str"><x:v>image</x:v></x:c></x:row>' + rows), name="t.xlsx")
    assert table.rows == [[f"{n}.jpg"] for n in range(12_000)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: workbook([]), "is empty"),
        (lambda: workbook([["image", "n"], ["a.jpg", "=1+1"]]), "row 2: has a formula that was never worked out"),
        (lambda: workbook([["a.jpg"], ["b.jpg"]]), "row 1: 'a.jpg' is a file"),
        (lambda: workbook([["image"]])[:-40], "damaged or cut short"),
        (lambda: with_rows('<x:row><x:c t="s"><x:v>3</x:v></x:c></x:row>'), "a cell's text is missing"),
        (lambda: with_rows('<x:row r="9999999"><x:c><x:v>3</x:v></x:c></x:row>'), "more rows than the limit"),
        (lambda: with_rows('<x:row><x:c r="ZZZZ1"><x:v>3</x:v></x:c></x:row>'), "more columns than the limit"),
    ],
)
def test_what_would_be_misread_is_refused(read, content, message):
    assert message in read(content(), name="t.xlsx", refused=True)
