//! The C interface. `src/text/bridge.h` declares it and states its contract, on which every `unsafe` here rests.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::Result;
use crate::chat_template::ChatTemplate;
use crate::grammar::{Compiler, Grammar};
use crate::tokenizer::Tokenizer;

#[repr(C)]
pub struct Bytes {
    data: *const u8,
    size: usize,
}

impl Bytes {
    fn lend(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr(), size: bytes.len() }
    }

    fn give(bytes: Vec<u8>) -> Self {
        let bytes = Box::into_raw(bytes.into_boxed_slice());
        Self { data: bytes.cast(), size: bytes.len() }
    }

    fn text(&self) -> Result<&str> {
        // An empty std::string_view may be null, which a slice may not.
        let bytes = if self.size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.data, self.size) } };
        str::from_utf8(bytes).map_err(|error| format!("byte {} is not UTF-8", error.valid_up_to()).into())
    }
}

#[repr(C)]
pub struct Reply {
    bytes: Bytes,
    ok: bool,
}

/// Runs `work`, and turns an error or a panic into a message.
fn reply(work: impl FnOnce() -> Result<Vec<u8>>) -> Reply {
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| panic::set_hook(Box::new(|_| {})));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(message.unwrap_or("the library gave up").into())
    });
    Reply { ok: outcome.is_ok(), bytes: Bytes::give(outcome.unwrap_or_else(|error| error.to_string().into())) }
}

fn create<T>(created: &mut *mut T, make: impl FnOnce() -> Result<T>) -> Reply {
    reply(|| {
        *created = Box::into_raw(Box::new(make()?));
        Ok(Vec::new())
    })
}

fn id_bytes(ids: &[u32]) -> Vec<u8> {
    ids.iter().flat_map(|id| id.to_ne_bytes()).collect()
}

#[unsafe(no_mangle)]
extern "C" fn ommat_reply_free(Reply { bytes, .. }: Reply) {
    drop(unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(bytes.data.cast_mut(), bytes.size)) });
}

#[unsafe(no_mangle)]
extern "C" fn ommat_tokenizer_new(json: Bytes, created: &mut *mut Tokenizer) -> Reply {
    create(created, || Tokenizer::new(json.text()?))
}

#[unsafe(no_mangle)]
extern "C" fn ommat_tokenizer_free(_: Box<Tokenizer>) {}

#[unsafe(no_mangle)]
extern "C" fn ommat_tokenizer_encode(tokenizer: &Tokenizer, prompt: Bytes) -> Reply {
    reply(|| Ok(id_bytes(&tokenizer.encode(prompt.text()?)?)))
}

#[unsafe(no_mangle)]
extern "C" fn ommat_tokenizer_quote(tokenizer: &Tokenizer, text: Bytes) -> Reply {
    reply(|| Ok(tokenizer.quoter.quote(text.text()?).into()))
}

#[unsafe(no_mangle)]
extern "C" fn ommat_tokenizer_leading_tokens(tokenizer: &Tokenizer) -> Reply {
    reply(|| Ok(id_bytes(&tokenizer.leading_tokens)))
}

#[unsafe(no_mangle)]
extern "C" fn ommat_tokenizer_find(tokenizer: &Tokenizer, token: Bytes) -> i32 {
    token.text().ok().and_then(|token| tokenizer.find(token)).map_or(-1, u32::cast_signed)
}

#[unsafe(no_mangle)]
extern "C" fn ommat_tokenizer_bytes(tokenizer: &Tokenizer, id: i32) -> Bytes {
    Bytes::lend(tokenizer.vocabulary.bytes(id))
}

#[unsafe(no_mangle)]
extern "C" fn ommat_tokenizer_is_special(tokenizer: &Tokenizer, id: i32) -> bool {
    tokenizer.vocabulary.is_special(id)
}

#[unsafe(no_mangle)]
extern "C" fn ommat_tokenizer_size(tokenizer: &Tokenizer) -> usize {
    tokenizer.vocabulary.size()
}

#[unsafe(no_mangle)]
extern "C" fn ommat_template_new(source: Bytes, created: &mut *mut ChatTemplate) -> Reply {
    create(created, || ChatTemplate::new(source.text()?))
}

#[unsafe(no_mangle)]
extern "C" fn ommat_template_free(_: Box<ChatTemplate>) {}

#[unsafe(no_mangle)]
extern "C" fn ommat_template_render(template: &ChatTemplate, context: Bytes) -> Reply {
    reply(|| Ok(template.render(context.text()?)?.into()))
}

#[unsafe(no_mangle)]
extern "C" fn ommat_grammars_new(
    tokenizer: &Tokenizer,
    end_tokens: *const i32,
    count: usize,
    created: &mut *mut Compiler,
) -> Reply {
    create(created, || Compiler::new(&tokenizer.vocabulary, unsafe { std::slice::from_raw_parts(end_tokens, count) }))
}

#[unsafe(no_mangle)]
extern "C" fn ommat_grammars_free(_: Box<Compiler>) {}

#[unsafe(no_mangle)]
extern "C" fn ommat_grammar_new(compiler: &Compiler, lark: Bytes, created: &mut *mut Grammar) -> Reply {
    create(created, || compiler.compile(lark.text()?))
}

#[unsafe(no_mangle)]
extern "C" fn ommat_grammar_copy(grammar: &Grammar, created: &mut *mut Grammar) -> Reply {
    create(created, || Ok(grammar.copy()))
}

#[unsafe(no_mangle)]
extern "C" fn ommat_grammar_free(_: Box<Grammar>) {}

#[unsafe(no_mangle)]
extern "C" fn ommat_grammar_allowed(grammar: &mut Grammar) -> Reply {
    reply(|| grammar.allowed())
}

#[unsafe(no_mangle)]
extern "C" fn ommat_grammar_accept(grammar: &mut Grammar, id: i32) -> Reply {
    reply(|| grammar.accept(id.try_into()?).map(|()| Vec::new()))
}

#[unsafe(no_mangle)]
extern "C" fn ommat_grammar_forced(grammar: &Grammar) -> Reply {
    reply(|| Ok(grammar.forced()))
}
