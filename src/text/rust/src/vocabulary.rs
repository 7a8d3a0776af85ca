//! What each id stands for.

use std::collections::HashMap;

use tokenizers::{Model, ModelWrapper};

use crate::Result;
use crate::added_tokens::AddedToken;
use crate::decoder::Decoder;

/// Bounds the table that a damaged id could ask for. The largest vocabularies are a sixteenth of this.
const MAX_SIZE: usize = 1 << 22;

pub struct Vocabulary {
    /// Those of token `id` are `bytes[starts[id]..starts[id + 1]]`.
    bytes: Vec<u8>,
    starts: Vec<usize>,
    special: Vec<bool>,
}

impl Vocabulary {
    pub fn new(model: &ModelWrapper, added: &[AddedToken], decoder: &Decoder) -> Result<Self> {
        let added: HashMap<u32, &AddedToken> = added.iter().map(|token| (token.id, token)).collect();
        let mut vocabulary = Self { bytes: Vec::new(), starts: vec![0], special: Vec::new() };
        // Ids may have gaps, and listing the model's would copy all its spellings.
        let mut unseen = model.get_vocab_size();
        let last_added = added.keys().max().copied();
        for id in 0.. {
            if unseen == 0 && Some(id) > last_added {
                break;
            }
            if vocabulary.size() == MAX_SIZE {
                return Err(format!("its ids repeat, or pass the limit of {MAX_SIZE}").into());
            }
            let spelling = model.id_to_token(id);
            unseen -= usize::from(spelling.is_some());
            let token = added.get(&id);
            vocabulary.bytes.extend(match (token, spelling) {
                (Some(token), _) if token.special => token.content.clone().into(),
                (_, Some(spelling)) => decoder.bytes(&spelling),
                (Some(token), None) => decoder.text(&token.content).into(),
                (None, None) => Vec::new(),
            });
            vocabulary.starts.push(vocabulary.bytes.len());
            vocabulary.special.push(token.is_some_and(|token| token.special));
        }
        Ok(vocabulary)
    }

    pub fn size(&self) -> usize {
        self.special.len()
    }

    pub fn bytes(&self, id: i32) -> &[u8] {
        self.index(id).map_or(&[], |index| &self.bytes[self.starts[index]..self.starts[index + 1]])
    }

    pub fn is_special(&self, id: i32) -> bool {
        self.index(id).is_some_and(|index| self.special[index])
    }

    fn index(&self, id: i32) -> Option<usize> {
        usize::try_from(id).ok().filter(|&index| index < self.size())
    }
}
