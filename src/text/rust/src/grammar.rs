//! llguidance, over our own vocabulary.

use std::sync::Arc;
use std::thread;

use llguidance::api::{ParserLimits, TopLevelGrammar};
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};

use crate::Result;
use crate::vocabulary::Vocabulary;

/// llguidance recurses once for each property and each link of a chain of references. Untouched pages cost nothing.
const COMPILER_STACK_BYTES: usize = 256 << 20;

/// Each optional property that may come next costs about four parser items, and a schema may have 1,000 properties.
const MAX_ITEMS_IN_ROW: usize = 10_000;
const MAX_ITEMS_IN_STEP: usize = 25 * MAX_ITEMS_IN_ROW;

pub struct Compiler {
    factory: ParserFactory,
}

impl Compiler {
    /// The caller deals with `end_tokens`, so no grammar matches them. llguidance gets an end token of its own, one
    /// past the vocabulary.
    pub fn new(vocabulary: &Vocabulary, end_tokens: &[i32]) -> Result<Self> {
        const MARKER: u8 = TokTrie::SPECIAL_TOKEN_MARKER;
        let size = i32::try_from(vocabulary.size())?;
        let word = |id| match vocabulary.bytes(id) {
            // The marker is in no UTF-8 text.
            bytes if end_tokens.contains(&id) || bytes.contains(&MARKER) => Vec::new(),
            bytes if vocabulary.is_special(id) => [&[MARKER], bytes].concat(),
            bytes => bytes.to_vec(),
        };
        let words: Vec<_> = (0..size).map(word).chain([Vec::new()]).collect();
        let trie = TokTrie::from(&TokRxInfo::new(size.cast_unsigned() + 1, size.cast_unsigned()), &words);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new_simple(&tokens)?;
        *factory.quiet().limits_mut() = ParserLimits {
            max_items_in_row: MAX_ITEMS_IN_ROW,
            step_max_items: MAX_ITEMS_IN_STEP,
            verbose_errors: false,
            ..ParserLimits::default()
        };
        Ok(Self { factory })
    }

    pub fn compile(&self, lark: &str) -> Result<Grammar> {
        let work = || {
            let parser = self.factory.create_parser(TopLevelGrammar::from_lark(lark.into())).map_err(describe)?;
            let mut grammar = Grammar(Matcher::new(Ok(parser)));
            // What fails at the first token should fail before the answer starts.
            grammar.allowed()?;
            Ok(grammar)
        };
        thread::scope(|scope| {
            let worker = thread::Builder::new().stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, work)?;
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// A grammar, and how far a text has come in it.
pub struct Grammar(Matcher);

impl Grammar {
    /// The copy shares no lock and no growing cache with this one.
    pub fn copy(&self) -> Self {
        Self(self.0.deep_clone())
    }

    /// A bit for each token, lowest first. The one past the vocabulary says whether the text is complete.
    pub fn allowed(&mut self) -> Result<Vec<u8>> {
        let mask = self.0.compute_mask_or_eos().map_err(describe)?;
        Ok(mask.as_slice().iter().flat_map(|word| word.to_le_bytes()).collect())
    }

    pub fn accept(&mut self, token: u32) -> Result<()> {
        Ok(self.0.consume_token(token).map_err(describe)?)
    }
}

/// One line, without the excerpts of source and the backtraces that llguidance appends.
fn describe(error: impl std::fmt::Display) -> String {
    let message = format!("{error:#}");
    // What precedes this is a position in the generated Lark, which the schema's author never saw.
    let message = message.rsplit("failed to compile JSON schema: ").next().unwrap_or_default();
    let is_appendix = |line: &str| {
        line.starts_with('<') || line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|')
    };
    let lines: Vec<_> = message.lines().take_while(|line| !is_appendix(line)).map(str::trim).collect();
    // Its advice is about an option that we do not offer.
    lines.join(" ").replace(
        "oneOf constraints are not supported. Enable 'coerce_one_of' option to approximate oneOf with anyOf",
        "oneOf is supported only where its branches plainly exclude each other, so use anyOf",
    )
}
