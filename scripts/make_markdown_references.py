"""Records the Markdown that docling-core makes of DocTags.

Run it with a Python that has docling-core, whose requirements clash with those of the peers' environment.
The real pages are those already in the file. To add one, put its DocTags there, as `ommat label --markdown` gives them.
"""

import importlib.util
import json
import sys
from importlib.metadata import version
from pathlib import Path

from docling_core.types.doc.document import DoclingDocument, DocTagsDocument

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))
cases = importlib.import_module("doctags_cases")


def markdown_of(page: str) -> str:
    pages = DocTagsDocument.from_doctags_and_image_pairs([page], None)
    return str(DoclingDocument.load_from_doctags(pages).export_to_markdown())


def digest_of(page: str) -> str:
    try:
        return str(cases.digest(markdown_of(page)))
    except IndexError:  # on some tables whose rows differ in length
        return "fails"


def main() -> None:
    if importlib.util.find_spec("wcwidth"):
        sys.exit("with wcwidth installed, tabulate pads wide characters in another way; remove it")
    recorded = json.loads(cases.REFERENCES.read_text())
    recorded["oracle"] = f"docling-core {version('docling-core')}, tabulate {version('tabulate')}"
    for page in recorded["real"].values():
        page["markdown"] = markdown_of(page["doctags"])
    recorded["generated"] = " ".join(digest_of(cases.generated(seed)) for seed in cases.SEEDS)
    cases.REFERENCES.write_text(json.dumps(recorded, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
