//! The `decoder` of a tokenizer.json, applied to one token at a time. The library's own gives whole characters only,
//! and a token may hold part of one.

use serde_json::Value;

use crate::Result;

#[derive(Default)]
pub struct Decoder {
    replacements: Vec<(String, String)>,
    byte_level: bool,
    byte_fallback: bool,
}

impl Decoder {
    pub fn new(description: &Value) -> Result<Self> {
        let mut decoder = Self::default();
        if !description.is_null() {
            decoder.add(description).ok_or("its decoder is neither byte-level nor in SentencePiece's style")?;
        }
        Ok(decoder)
    }

    fn add(&mut self, step: &Value) -> Option<()> {
        match step["type"].as_str()? {
            "Sequence" => step["decoders"].as_array()?.iter().try_for_each(|step| self.add(step))?,
            "ByteLevel" => self.byte_level = true,
            "ByteFallback" => self.byte_fallback = true,
            "Fuse" => {}
            "Replace" => {
                self.replacements.push((step["pattern"]["String"].as_str()?.into(), step["content"].as_str()?.into()));
            }
            "Metaspace" => self.replacements.push((step["replacement"].as_str()?.into(), " ".into())),
            "Strip" if step["content"] == " " => {} // applies to a whole text, not to one token
            _ => return None,
        }
        Some(())
    }

    /// The bytes of a token of the model.
    pub fn bytes(&self, spelling: &str) -> Vec<u8> {
        if self.byte_level {
            spelling.chars().map(byte_of_level_char).collect::<Option<_>>().unwrap_or_else(|| spelling.into())
        } else if let Some(byte) = fallback_byte(spelling).filter(|_| self.byte_fallback) {
            vec![byte]
        } else {
            self.text(spelling).into()
        }
    }

    /// The text of an added token, which is never spelled in bytes.
    pub fn text(&self, spelling: &str) -> String {
        self.replacements.iter().fold(spelling.to_owned(), |text, (from, to)| text.replace(from, to))
    }
}

/// GPT-2 writes a printable Latin-1 byte as itself, and the other 68 in order from U+0100.
fn byte_of_level_char(c: char) -> Option<u8> {
    let byte = match u32::from(c) {
        code @ (0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF) => code,
        code @ 0x100..=0x120 => code - 0x100,
        code @ 0x121..=0x142 => code - 0x121 + 0x7F,
        0x143 => 0xAD,
        _ => return None,
    };
    byte.try_into().ok()
}

fn fallback_byte(spelling: &str) -> Option<u8> {
    let digits = spelling.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?;
    u8::from_str_radix(digits, 16).ok()
}
