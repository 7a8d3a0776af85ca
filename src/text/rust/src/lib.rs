//! Hugging Face `tokenizers`, `minijinja` and `llguidance` behind the C interface of `src/text/bridge.h`.

mod added_tokens;
mod bridge;
mod chat_template;
mod decoder;
mod grammar;
mod python_json;
mod quoting;
mod tokenizer;
mod vocabulary;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
