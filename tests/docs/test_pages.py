"""Holds the manual to its own links, to the program's flags and to the build's modules."""

import re

import pytest
from manual import BLOCK, PAGES, README, ROOT

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
# Where a user looks up a command's flags. Label and eval refer to generate for the options that they share.
PAGES_OF_COMMAND = {
    "": ["generate"],
    "generate": ["generate"],
    "serve": ["server"],
    "label": ["label", "cascade", "ray", "generate"],
    "review": ["review"],
    "eval": ["eval", "cascade", "generate"],
    "export": ["export"],
    "embed": ["embeddings"],
    "search": ["search"],
    "duplicates": ["search"],
    "check": ["datasets"],
    "stream": ["streaming"],
    "plan": ["planning"],
    "plan memory": ["planning"],
    "plan capacity": ["planning"],
    "doctor": ["generate", "models"],
    "completion": ["installing"],
}


def reference(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"[^\[]\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    paths = [page.relative_to(ROOT) for page in PAGES if page != README]
    assert [path for path in paths if f"({path})" not in README.read_text()] == []


def helps(ommat, *command):
    """The --help of a command and of all those under it, by the words that call each."""
    text = ommat(*command, "--help").stdout
    found = {" ".join(command): text}
    listed = text.partition("SUBCOMMANDS:")[2].partition("\nExample")[0]
    for name in re.findall(r"^  ([a-z]+) ", listed, re.MULTILINE):
        found |= helps(ommat, *command, name)
    return found


def test_every_flag_is_on_its_commands_page(ommat):
    found = helps(ommat)
    assert found.keys() == PAGES_OF_COMMAND.keys()
    missing = {}
    for command, text in found.items():
        documented = {flag for name in PAGES_OF_COMMAND[command] for flag in FLAG.findall(reference(name))}
        options = text.partition("\nExample")[0]
        if absent := set(FLAG.findall(options)) - documented - {"--help"}:
            missing[command] = absent
    assert missing == {}


def test_the_architecture_lists_each_module_in_its_layer():
    listing = re.search(r"set\(OMMAT_LAYERS(.*?)\)", (ROOT / "cmake/modules.cmake").read_text(), re.DOTALL)[1]
    layers = re.findall(r'"(.*)"', listing)
    built = {module: number for number, layer in enumerate(layers, 1) for module in layer.split(",")}
    rows = re.findall(r"^\| (\d+) \| `(\w+)` \|", reference("architecture"), re.MULTILINE)
    assert {module: int(number) for number, module in rows} == built
