//! Reads a tokenizer.json, and runs its stages in the order of `tokenizers`.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokenizers::models::bpe::BPE;
use tokenizers::{
    Encoding, Model, ModelWrapper, Normalizer, NormalizerWrapper, OffsetReferential, OffsetType, PostProcessor,
    PostProcessorWrapper, PreTokenizedString, PreTokenizer, PreTokenizerWrapper, Token,
};

use crate::Result;
use crate::added_tokens::{AddedToken, Cutter};
use crate::decoder::Decoder;
use crate::quoting::{Quoter, Unquoted};
use crate::vocabulary::Vocabulary;

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct File<'a> {
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    normalizer: Option<NormalizerWrapper>,
    pre_tokenizer: Option<PreTokenizerWrapper>,
    post_processor: Option<PostProcessorWrapper>,
    #[serde(default)]
    decoder: serde_json::Value,
    #[serde(borrow)]
    model: &'a RawValue,
}

pub struct Tokenizer {
    raw_cutter: Cutter,
    normalizer: Option<NormalizerWrapper>,
    normalized_cutter: Cutter,
    pre_tokenizer: Option<PreTokenizerWrapper>,
    model: ModelWrapper,
    added_ids: HashMap<String, u32>,
    pub quoter: Quoter,
    pub vocabulary: Vocabulary,
    pub leading_tokens: Vec<u32>,
}

impl Tokenizer {
    pub fn new(json: &str) -> Result<Self> {
        let file: File = serde_json::from_str(json)?;
        let model = read_model(file.model.get())?;
        let decoder = Decoder::new(&file.decoder)?;
        let mut added = file.added_tokens;
        added.retain(|token| !token.content.is_empty());
        let (normalized, raw) = added.iter().cloned().partition(|token| token.normalized);
        Ok(Self {
            raw_cutter: Cutter::new(raw, None)?,
            normalized_cutter: Cutter::new(normalized, file.normalizer.as_ref())?,
            normalizer: file.normalizer,
            pre_tokenizer: file.pre_tokenizer,
            quoter: Quoter::new(added.iter().filter(|t| t.special).map(|t| t.content.clone()).collect())?,
            vocabulary: Vocabulary::new(&model, &added, &decoder)?,
            model,
            added_ids: added.into_iter().map(|token| (token.content, token.id)).collect(),
            leading_tokens: file.post_processor.as_ref().map_or(Ok(Vec::new()), leading_tokens)?,
        })
    }

    pub fn encode(&self, prompt: &str) -> Result<Vec<u32>> {
        let prompt = Unquoted::new(prompt);
        let mut pieces = PreTokenizedString::from(prompt.text.as_str());
        pieces.split(|_, piece| self.raw_cutter.cut(piece, &prompt))?;
        if let Some(normalizer) = &self.normalizer {
            pieces.normalize(|piece| normalizer.normalize(piece))?;
        }
        pieces.split(|_, piece| self.normalized_cutter.cut(piece, &prompt))?;
        if let Some(pre_tokenizer) = &self.pre_tokenizer {
            pre_tokenizer.pre_tokenize(&mut pieces)?;
        }
        pieces.tokenize(|piece| self.model.tokenize(piece.get()))?;
        let splits = pieces.get_splits(OffsetReferential::Normalized, OffsetType::None);
        Ok(splits.into_iter().flat_map(|(_, _, tokens)| tokens.iter().flatten()).map(|token| token.id).collect())
    }

    pub fn find(&self, spelling: &str) -> Option<u32> {
        self.added_ids.get(spelling).copied().or_else(|| self.model.token_to_id(spelling))
    }
}

/// Tries BPE first, because the library's reader for any model holds the whole file as a tree.
fn read_model(json: &str) -> Result<ModelWrapper> {
    match serde_json::from_str::<BPE>(json) {
        Ok(mut bpe) => {
            bpe.dropout = None;
            // Each thread would keep a cache of its own, beyond this tokenizer's life.
            bpe.resize_cache(0);
            Ok(bpe.into())
        }
        Err(error) => serde_json::from_str(json).map_err(|_| format!("in its model, {error}").into()),
    }
}

fn leading_tokens(post_processor: &PostProcessorWrapper) -> Result<Vec<u32>> {
    const TEXT: u32 = u32::MAX;
    let text = Encoding::from_tokens(vec![Token::new(TEXT, "a".into(), (0, 1))], 0);
    let framed = post_processor.process(text, None, true)?;
    Ok(framed.get_ids().iter().copied().take_while(|&id| id != TEXT).collect())
}
