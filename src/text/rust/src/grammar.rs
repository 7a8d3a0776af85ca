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

/// More than one pass of the model can verify.
const MAX_FORCED_BYTES: usize = 64;

pub struct Compiler {
    factory: ParserFactory,
    tokens: TokEnv,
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
        Ok(Self { factory, tokens })
    }

    pub fn compile(&self, lark: &str) -> Result<Grammar> {
        let work = || {
            let parser = self.factory.create_parser(TopLevelGrammar::from_lark(lark.into())).map_err(describe)?;
            let mut grammar =
                Grammar { matcher: Matcher::new(Ok(parser)), tokens: self.tokens.clone(), spacing: Spacing::default() };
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

/// Whether a JSON text left out the space after its latest key, and after its latest comma before a string.
#[derive(Clone, Copy, Default)]
struct Spacing {
    tail: [u8; 2],
    tight_colon: bool,
    tight_comma: bool,
}

impl Spacing {
    fn push(&mut self, byte: u8) {
        match (self.tail, byte) {
            ([b'"', b':'], _) => self.tight_colon = byte != b' ',
            ([_, b','], b'"') => self.tight_comma = true,
            ([b',', b' '], b'"') => self.tight_comma = false,
            _ => {}
        }
        self.tail = [self.tail[1], byte];
    }

    /// None where JSON has no optional space.
    fn expects_space(self) -> Option<bool> {
        match self.tail[1] {
            b':' => Some(!self.tight_colon),
            b',' => Some(!self.tight_comma),
            _ => None,
        }
    }
}

/// A grammar, and how far a text has come in it.
#[derive(Clone)]
pub struct Grammar {
    matcher: Matcher,
    tokens: TokEnv,
    spacing: Spacing,
}

impl Grammar {
    /// The copy shares no lock and no growing cache with this one.
    pub fn copy(&self) -> Self {
        Self { matcher: self.matcher.deep_clone(), tokens: self.tokens.clone(), spacing: self.spacing }
    }

    /// A bit for each token, lowest first. The one past the vocabulary says whether the text is complete.
    pub fn allowed(&mut self) -> Result<Vec<u8>> {
        let mask = self.matcher.compute_mask_or_eos().map_err(describe)?;
        Ok(mask.as_slice().iter().flat_map(|word| word.to_le_bytes()).collect())
    }

    pub fn accept(&mut self, token: u32) -> Result<()> {
        self.tokens.tok_trie().token(token).iter().for_each(|&byte| self.spacing.push(byte));
        Ok(self.matcher.consume_token(token).map_err(describe)?)
    }

    /// The bytes that must come next, if optional spaces go on as they have so far. llguidance's own look-ahead stops
    /// at those, and has no bound on its length.
    pub fn forced(&self) -> Vec<u8> {
        let mut ahead = self.clone();
        std::iter::from_fn(|| ahead.take_forced_byte()).take(MAX_FORCED_BYTES).collect()
    }

    fn take_forced_byte(&mut self) -> Option<u8> {
        let tokens = self.tokens.clone();
        let token_of = |byte| tokens.tok_trie().token_id(&[byte]);
        // In free text a mask is slow, and two probes show that nothing is forced.
        let mut allows = |byte| token_of(byte).is_some_and(|id| matches!(self.matcher.validate_tokens(&[id]), Ok(1)));
        if (allows(b'~') && allows(b'^')) || self.matcher.is_accepting().ok()? {
            return None;
        }
        let mask = self.matcher.compute_mask_or_eos().ok()?;
        let mut bytes: Vec<u8> = (0..=u8::MAX).filter(|&b| token_of(b).is_some_and(|id| mask.is_allowed(id))).collect();
        if let Some(spaced) = self.spacing.expects_space()
            && bytes.len() > 1
            && bytes.contains(&b' ')
        {
            bytes.retain(|&byte| (byte == b' ') == spaced);
        }
        let [byte] = bytes[..] else { return None };
        self.accept(token_of(byte)?).ok()?;
        Some(byte)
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
