import base64
import csv
import datetime
import decimal
import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from file_servers import RangeServer

HEADER = ["image", "label", "id"]
ROWS = [["a.jpg", 'café, "noir"', "007"], ["b c.jpg", None, "1.10"], ["d.jpg", "two\nlines; €|", "3"]]


def saved(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


CLEAN = saved()


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "pipes": saved(delimiter="|"),
    "all quoted": saved(delimiter=";", quoting=csv.QUOTE_ALL),
    "sep line": "sep=^\n" + saved(delimiter="^"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "utf-16": saved(delimiter="\t").encode("utf-16"),
    "utf-16 big, no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "no last newline": CLEAN[:-1],
    "end-of-file mark": CLEAN + "\x1a",
    "empty rows": "\n,,\n" + saved([HEADER, [], ROWS[0], ["", " ", ""], *ROWS[1:], []]),
    "title": "My photos\n" + CLEAN,
    "padded title": "Photos,,\n,,\n" + CLEAN,
    "title with a comma": "Photos, by hand\n" + saved(delimiter=";"),
    "two-cell title": "Made by,Ann\n\n" + CLEAN,
    "comments": "# a, b, c\n" + CLEAN,
    "a row of totals": CLEAN + "Total:,,11.1\n",
    "a markdown block": f"```csv\n{CLEAN}```\n",
    "trailing separators": saved([[*row, "", ""] for row in (HEADER, *ROWS)]),
    "trailing separators in rows": saved([HEADER, *([*row, ""] for row in ROWS)]),
    "whitespace": CLEAN.replace("jpg,", "jpg , ").replace("image,label", " image\xa0, label "),
    "formula for zeros": CLEAN.replace("007", '="007"'),
    "joined files": saved([HEADER, ROWS[0]]) + "\ufeff" + saved([HEADER, *ROWS[1:]]),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_saved_form_reads_like_the_clean_file(read, form):
    for columns in ([], HEADER):
        table = read(SAVED_FORMS[form], *columns)
        assert (table.columns, table.rows) == (HEADER, ROWS)


def test_what_pythons_csv_writes_comes_back(read):
    chance = random.Random(0)
    for separator in ",;\t|":
        letters = ["".join(chance.choices('ab,;|\t" \né😀', k=chance.randrange(6))) for _ in range(3000)]
        rows = [[f"<{cell}>" for cell in letters[at : at + 3]] for at in range(0, 3000, 3)]
        assert read(saved([HEADER, *rows], delimiter=separator)).rows == rows


def test_characters_and_line_ends_may_straddle_blocks(read):
    for padding in range(3):
        rows = [["x" * (2**19 - 8 + padding) + "😀"], ["y"]]
        table = read(saved([["abcd"], *rows], lineterminator="\r\n").encode("utf-16"))
        assert (table.rows, table.lines) == (rows, [2, 3])


def test_every_character_of_windows_1252_is_read_as_python_reads_it(read):
    for byte in range(0x80, 0x100):
        content = b"label\n<" + bytes([byte]) + b">\n"
        if text := bytes([byte]).decode("cp1252", "ignore"):
            assert read(content).rows == [[f"<{text}>"]]
        else:
            assert "is in an encoding other than" in read(content, refused=True)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_words_that_statistical_detectors_misread(read, encoding):
    for word in ("forêt", "maçã", "£3", "½", "hyvää", "crème brûlée", "10µl"):
        for rows in ([[word]], [["cat"]] * 2000 + [[word]] * 50):
            assert read(saved([["label"], *rows]).encode(encoding)).rows == rows


def test_lines_are_counted_and_guesses_are_told(read):
    table = read(("My photos\n\n" + CLEAN + "e.jpg\n").encode("cp1252"))
    assert table.lines == [4, 5, 6, 8] and table.rows[-1] == ["e.jpg", None, None]
    for words in ("header is taken to be line 3", "Windows-1252", "line 8: has fewer cells"):
        assert words in table.notes
    assert read(CLEAN).notes == ""


def test_data_that_resembles_decoration_is_kept(read):
    assert read("# file,kind\na.jpg,cat\nb.jpg,dog\n").rows == [["a.jpg", "cat"], ["b.jpg", "dog"]]
    assert read("#,name\n1,cat\n2,dog\n").rows == [["1", "cat"], ["2", "dog"]]
    assert read("word,image\ncat,a.jpg\ntotal,b.jpg\n").rows[-1] == ["total", "b.jpg"]
    assert len(read("word,n\ncat,1\ntotal,2\ndog,3\n").rows) == 3
    assert "line 3: is taken to be a row of totals" in read("word,n\ncat,1\nTotal,1\n").notes


def test_one_column_keeps_its_commas(read):
    for cells in (["a cat, asleep", "a dog, awake"], ["a,b.jpg", "c,d.jpg"], ['"Stop" it says', "a; b", "c|d"]):
        for columns in ([], ["prompt"]):
            assert read("\n".join(["prompt", *cells]), *columns).rows == [[cell] for cell in cells]
    assert read("image;\na,b.jpg;\n").rows == [["a,b.jpg"]]
    assert read("Photos\nimage\na.jpg\n", "image").rows == [["a.jpg"]]


def test_columns_are_found_whatever_their_case_and_whitespace(read):
    table = "Image Path,ÉTAT,,x,X,y,y\n1,2,3,4,5,6,7\n"
    assert read(table, "image_path", "état", "column 3", "X").rows == [["1", "2", "3", "5"]]
    assert "columns 6 and 7 are both named 'y'" in read(table, "y", refused=True)
    assert "no column 'label'; its columns are 'Image Path', 'ÉTAT'" in read(table, "label", refused=True)
    assert read("Image\nimage,label\na.jpg,label\n", "image", "label").rows == [["a.jpg", "label"]]
    assert "no column 'text'" in read("file,kind\n1,text\n2,photo\n", "text", refused=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (",,\n \n", "is empty"),
        ("image,label\na,b,c\nd,e,f\n", "line 2: has 3 cells, but the header has 2"),
        ("image,label,\na,b,c,\n", "line 2: has 3 cells"),
        ('image,label\na,"b\nc,d\n', "line 2: a quote opens a cell and is never closed"),
        ('image,label\na,"b\nc,"d"\n', "line 2: text follows"),
        ('image,label\na,"say \\"b\\""\n', "line 2: text follows"),
        ("a.jpg,cat\nb.jpg,dog\n", "has no header"),
        ("a.jpg\nb.jpg\n", "has no header"),
        ("label\nкошка\n".encode("cp1251"), "line 2: is in an encoding other than"),
        ("label\né\n".encode() + "é\n".encode("cp1252"), "line 3: is not UTF-8, but line 2 is"),
        (CLEAN.encode("utf-16")[:-1], "cut short"),
        ("label\na\n\ud83db\n".encode("utf-16", "surrogatepass"), "line 3: its UTF-16 is damaged"),
        (CLEAN.encode("utf-32"), "UTF-32"),
        (b"label\na\0\0\0", "zero bytes"),
        (gzip.compress(CLEAN.encode(), mtime=0), "gzip; unpack it"),
        (b"\xd0\xcf\x11\xe0", "save the sheet as .xlsx or CSV"),
        ("<!DOCTYPE html>\n<p>Sign in", "web page"),
        ('{"a": 1}\n{"a": \n', "line 2"),
        ('{"a": 1}\n{"a": 2\n{"a": 3}\n', "line 2: the object here lacks"),
        ('{"a": 1}\n["b"]\n', "line 2: is no JSON object"),
        ('{"a": cat}\n', "'cat' is no JSON value"),
        ('{"a": [1 2]}\n', "not valid JSON"),
        ('{"a": 1, "a": 2}\n', "'a' twice"),
        ("{'a': 1}\n", "double quotes"),
        ('[{"a": 1},', "never closed"),
        ('{"image": {"0": "a.jpg", "1": "b.jpg"}, "label": {"0": "cat", "1": "dog"}}', 'orient="records"'),
        ('{"image": ["a.jpg", "b.jpg"], "label": ["cat", "dog"]}', "not an object for each row"),
        ('{"a": ' + "[" * 100 + "]" * 100 + "}", "nests deeper"),
    ],
)
def test_what_would_be_misread_is_refused(read, content, message):
    assert message in read(content, refused=True)


@pytest.mark.parametrize("units", [",,kg", ",,-", "file,-,[кг]", "(path),(text),", "Unit:,,€"])
def test_a_row_of_units_is_not_data(read, units):
    table = read(f"image,label,mass\n{units}\na.jpg,cat,4.5\nb.jpg,dog,20\n")
    assert [row[0] for row in table.rows] == [
        "a.jpg",
        "b.jpg",
    ] and "line 2: is taken to be a row of units" in table.notes


@pytest.mark.parametrize("first", ["c.jpg,cat,kg", ",cat,", ",,NA", "c,cat,heavy", "Which unit?,,kg", ",,3"])
def test_an_odd_first_row_is_still_data(read, first):
    assert len(read(f"image,label,mass\n{first}\na.jpg,cat,4.5\nb.jpg,dog,20\n").rows) == 3


def test_json_rows_keep_numbers_as_written_and_gain_late_keys(read):
    text = '{"image": "a\\u00e9.jpg", "n": 1.10}\r\n\n{"Image": "", "n": NaN, "tags": ["x", {"y": true}]}\n'
    text += '{"n": 123456789012345678901234567890, "image": null}'
    rows = [["aé.jpg", "1.10", None], ["", None, '["x",{"y":true}]'], [None, "123456789012345678901234567890", None]]
    for content in (text, text.encode("utf-16")):
        table = read(content, name="t.jsonl")
        assert (table.columns, table.rows, table.lines) == (["image", "n", "tags"], rows, [1, 3, 4])
    for indent in (None, 2):
        table = read(json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=indent))
        assert (table.rows, table.lines) == (ROWS, [1, 2, 3])


def parquet(columns, metadata=None, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns, metadata=metadata), file, **options)
    return file.getvalue()


def test_parquet_values_become_text(read):
    picture = b"\x89PNG\0"
    url = "data:application/octet-stream;base64," + base64.b64encode(picture).decode()
    cases = [
        (pa.array(["é", None], pa.large_string()), ["é", None]),
        (pa.array(["cat", "dog"]).dictionary_encode(), ["cat", "dog"]),
        (pa.array([2**63 - 1, None]), [str(2**63 - 1), None]),
        (pa.array([0.1, float("nan")], pa.float32()), ["0.1", None]),
        (pa.array([12345678901.0, -float("nan")]), ["12345678901", None]),
        (pa.array([True, False]), ["true", "false"]),
        (pa.array([decimal.Decimal("1.10"), None]), ["1.10", None]),
        (pa.array([datetime.date(2024, 2, 1), None]), ["2024-02-01", None]),
        (pa.array([[{"a": 1, "b": "2"}], []]), ['[{"a":1,"b":"2"}]', "[]"]),
        (pa.array([b"text", picture]), ["text", url]),
        (pa.array([{"bytes": picture, "path": "a.png"}, {"bytes": None, "path": "b.png"}]), [url, "b.png"]),
    ]
    table = read(parquet({str(index): values for index, (values, _) in enumerate(cases)}))
    assert [list(column) for column in zip(*table.rows, strict=True)] == [wanted for _, wanted in cases]


def test_hugging_faces_class_numbers_become_their_names(read):
    features = {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}, "n": {"dtype": "int64", "_type": "Value"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = read(parquet({"label": [1, 0, -1, None], "n": [1, 0, -1, 2]}, metadata))
    assert table.rows == [["dog", "1"], ["cat", "0"], [None, "-1"], [None, "2"]]
    assert "'label' are read as the names of their classes" in table.notes
    assert "row 2: 'label' is class 2" in read(parquet({"label": [1, 2]}, metadata), refused=True)


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_parquet_of_any_compression_and_name(read, compression):
    columns = dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))
    table = read(parquet(columns, compression=compression, data_page_version="2.0", row_group_size=2), name="table")
    assert (table.columns, table.rows) == (HEADER, ROWS)


def test_a_large_parquet_file_is_read_over_http_and_a_cut_one_is_refused(read, tmp_path):
    chance = random.Random(0)
    texts = [chance.randbytes(1000).hex() for _ in range(2500)]
    content = parquet({"text": texts}, row_group_size=700, compression="none")
    with RangeServer(tmp_path) as server:
        table = read(content, name="t.parquet", location=f"{server.url}/t.parquet")
    assert table.rows == [[text] for text in texts] and table.lines == list(range(1, 2501))
    assert "damaged or cut short" in read(content[:-100], refused=True)
