//! Splits a text at added tokens by the rules of `tokenizers`, whose own splitter takes all special tokens or none.

use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use regex_syntax::is_word_character;
use serde::Deserialize;
use tokenizers::normalizer::Range::Normalized;
use tokenizers::{NormalizedString, Normalizer, NormalizerWrapper, Split, Token};

use crate::Result;
use crate::quoting::Unquoted;

#[derive(Clone, Deserialize)]
pub struct AddedToken {
    pub id: u32,
    pub content: String,
    pub special: bool,
    pub normalized: bool,
    single_word: bool,
    lstrip: bool,
    rstrip: bool,
}

impl AddedToken {
    /// Whether the text found at `range` of `piece` counts as this token.
    fn stands_at(&self, range: Range<usize>, piece: &NormalizedString, prompt: &Unquoted) -> bool {
        let before = piece.get()[..range.start].chars().next_back();
        let after = piece.get()[range.end..].chars().next();
        if self.single_word && before.into_iter().chain(after).any(is_word_character) {
            return false;
        }
        // Judged before normalizing, which can turn look-alikes into a spelling.
        let (shift, _) = piece.offsets_original();
        let is_spelled = |source: Range<usize>| prompt.spells(&self.content, shift + source.start..shift + source.end);
        !self.special || piece.convert_offsets(Normalized(range)).is_some_and(is_spelled)
    }
}

pub struct Cutter {
    tokens: Vec<AddedToken>,
    finder: AhoCorasick,
}

impl Cutter {
    /// For text that has been through `normalizer`.
    pub fn new(candidates: Vec<AddedToken>, normalizer: Option<&NormalizerWrapper>) -> Result<Self> {
        let mut tokens = Vec::new();
        let mut patterns = Vec::new();
        for token in candidates {
            let mut pattern = NormalizedString::from(token.content.as_str());
            if let Some(normalizer) = normalizer {
                normalizer.normalize(&mut pattern)?;
            }
            if !pattern.is_empty() {
                patterns.push(pattern.get().to_owned());
                tokens.push(token);
            }
        }
        Ok(Self { tokens, finder: AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns)? })
    }

    /// `piece` is a part of `prompt`.
    pub fn cut(&self, piece: NormalizedString, prompt: &Unquoted) -> Result<Vec<Split>> {
        let text = piece.get();
        let slice = |range: Range<usize>| piece.slice(Normalized(range)).ok_or("an added token cuts a character");
        let mut splits = Vec::new();
        let mut done = 0;
        let mut search_from = 0;
        while let Some(found) = self.finder.find(Input::new(text).range(search_from..)) {
            let token = &self.tokens[found.pattern()];
            if !token.stands_at(found.range(), &piece, prompt) {
                search_from = found.start() + 1;
                continue;
            }
            let start = if token.lstrip { done + text[done..found.start()].trim_end().len() } else { found.start() };
            let end = if token.rstrip { text.len() - text[found.end()..].trim_start().len() } else { found.end() };
            if done < start {
                splits.push(slice(done..start)?.into());
            }
            splits.push((slice(start..end)?, Some(vec![Token::new(token.id, String::new(), (0, 0))])).into());
            (done, search_from) = (end, end);
        }
        if done == 0 {
            splits.push(piece.into());
        } else if done < text.len() {
            splits.push(slice(done..text.len())?.into());
        }
        Ok(splits)
    }
}
