"""Cargo.lock pins every crate, in a form that works on any machine."""

import tomllib

CARGO_DEFAULT_SOURCE = "registry+https://github.com/rust-lang/crates.io-index"


def test_every_crate_has_a_checksum_and_the_default_source(root):
    text = (root / "src/text/rust/Cargo.lock").read_text()
    crates = [crate for crate in tomllib.loads(text)["package"] if crate["name"] != "ommat-text"]
    assert {crate["source"] for crate in crates} == {CARGO_DEFAULT_SOURCE}
    assert {len(crate["checksum"]) for crate in crates} == {64}
    assert "://" not in text.replace(CARGO_DEFAULT_SOURCE, ""), "a mirror's address would break other machines' builds"
