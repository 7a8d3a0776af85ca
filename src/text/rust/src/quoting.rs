//! Keeps users' text from spelling special tokens.
//!
//! One character of each spelling is hidden: its code point is written in six hexadecimal digits, for which the
//! noncharacters U+FDE0 to U+FDEF stand. Nothing else changes, so a template can still search the text.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;

use crate::Result;

const ZERO: u32 = 0xFDE0;
const DIGITS: usize = 6;

fn digit(c: char) -> Option<u32> {
    u32::from(c).checked_sub(ZERO).filter(|&value| value < 16)
}

pub fn is_marker(c: char) -> bool {
    digit(c).is_some()
}

fn hide(c: char) -> impl Iterator<Item = char> {
    (0..DIGITS).rev().filter_map(move |place| char::from_u32(ZERO + (u32::from(c) >> (4 * place) & 15)))
}

/// The hidden character that `text` starts with, and the text after it.
fn reveal(text: &str) -> Option<(char, &str)> {
    let mut chars = text.chars();
    let code = (0..DIGITS).try_fold(0, |code, _| Some(code * 16 + digit(chars.next()?)?))?;
    Some((char::from_u32(code)?, chars.as_str()))
}

/// Lower where a template is less likely to miss the character: `trim` needs spaces, `tojson` what it escapes, and
/// `upper` letters.
fn cost_of_hiding(c: char) -> u8 {
    if c.is_whitespace() || c.is_control() || c == '"' || c == '\\' { 2 } else { u8::from(c.is_alphabetic()) }
}

pub struct Quoter {
    spellings: Vec<String>,
    finder: AhoCorasick,
}

impl Quoter {
    pub fn new(spellings: Vec<String>) -> Result<Self> {
        Ok(Self { finder: AhoCorasick::new(&spellings)?, spellings })
    }

    pub fn quote(&self, text: &str) -> String {
        let whole_spellings = self.finder.find_overlapping_iter(text).map(|found| found.range());
        let hidden: BTreeSet<usize> = whole_spellings
            .chain(self.pieces_at_the_ends(text))
            .filter_map(|range| {
                let (offset, _) = text[range.clone()].char_indices().min_by_key(|&(_, c)| cost_of_hiding(c))?;
                Some(range.start + offset)
            })
            .collect();

        let mut quoted = String::with_capacity(text.len());
        for (offset, c) in text.char_indices() {
            if is_marker(c) || hidden.contains(&offset) {
                quoted.extend(hide(c));
            } else {
                quoted.push(c);
            }
        }
        quoted
    }

    /// The parts of `text` that its neighbours could complete, whether or not a template trims it.
    fn pieces_at_the_ends(&self, text: &str) -> Vec<Range<usize>> {
        let core = text.trim();
        let start = text.len() - text.trim_start().len();
        let end = start + core.len();
        let mut pieces = Vec::new();
        for spelling in &self.spellings {
            if spelling.contains(core) {
                pieces.push(start..end);
            }
            for (cut, _) in spelling.char_indices().skip(1) {
                let (head, tail) = spelling.split_at(cut);
                if core.starts_with(tail) {
                    pieces.push(start..start + tail.len());
                }
                if core.ends_with(head) {
                    pieces.push(end - head.len()..end);
                }
            }
        }
        pieces
    }
}

/// A prompt with its hidden characters put back.
pub struct Unquoted {
    pub text: String,
    /// Where they start in `text`, in ascending order.
    hidden: Vec<usize>,
}

impl Unquoted {
    pub fn new(prompt: &str) -> Self {
        let mut text = String::with_capacity(prompt.len());
        let mut hidden = Vec::new();
        let mut rest = prompt;
        while let Some(next) = rest.chars().next() {
            let revealed = reveal(rest);
            if revealed.is_some() {
                hidden.push(text.len());
            }
            let (c, after) = revealed.unwrap_or((next, &rest[next.len_utf8()..]));
            text.push(c);
            rest = after;
        }
        Self { text, hidden }
    }

    /// Whether `range` holds `spelling` letter for letter, with nothing hidden.
    pub fn spells(&self, spelling: &str, range: Range<usize>) -> bool {
        let next_hidden = self.hidden.get(self.hidden.partition_point(|&offset| offset < range.start));
        next_hidden.is_none_or(|&offset| offset >= range.end)
            && self.text.get(range).is_some_and(|text| text.contains(spelling))
    }
}
