//! minijinja, set up as transformers sets up Jinja.

use std::ffi::CString;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value};
use regex::Regex;

use crate::Result;
use crate::python_json::tojson;

const NAME: &str = "template";
/// An instruction or 64 bytes of text cost one. A message takes some hundreds.
const FUEL: u64 = 5_000_000;

pub struct ChatTemplate {
    environment: Environment<'static>,
}

impl ChatTemplate {
    pub fn new(source: &str) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", tojson);
        environment.add_function("raise_exception", raise_exception);
        environment.add_function("strftime_now", strftime_now);
        // minijinja differs from Python on none, strings and dictionaries.
        environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
        environment.add_test("sequence", |value: &Value| {
            matches!(value.kind(), ValueKind::Undefined | ValueKind::String | ValueKind::Seq | ValueKind::Map)
        });
        environment.add_template_owned(NAME, plain_jinja(source)?).map_err(describe)?;
        Ok(Self { environment })
    }

    pub fn render(&self, context: &str) -> Result<String> {
        let context = to_value(serde_json::from_str(context)?);
        Ok(self.environment.get_template(NAME)?.render(context).map_err(describe)?)
    }
}

/// Jinja reads every line ending as "\n". `{% generation %}` only marks the assistant's words for training.
fn plain_jinja(source: &str) -> Result<String> {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let generation = Regex::new(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")?;
    Ok(generation.replace_all(&source, "${1}${2}with${3}").into_owned())
}

fn to_value(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => ().into(),
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => number.as_i128().map_or_else(|| number.as_f64().into(), Value::from),
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(to_value).collect(),
        Json::Object(members) => Value::from_pairs(members.into_iter().map(|(key, value)| (key, to_value(value)))),
    }
}

/// An error that the template raised, as opposed to one of minijinja's.
#[derive(Debug)]
struct Raised(String);

impl std::fmt::Display for Raised {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Raised {}

fn raise_exception(message: &Value) -> std::result::Result<Value, Error> {
    Err(Error::from(ErrorKind::InvalidOperation).with_source(Raised(message.to_string())))
}

fn describe(error: Error) -> String {
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    if let Some(raised) = causes.find_map(|cause| cause.downcast_ref::<Raised>()) {
        return raised.to_string();
    }
    let line = error.line().map(|line| format!("line {line}: ")).unwrap_or_default();
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => format!("{line}it takes more than the limit of {FUEL} steps"),
        (kind, Some(detail)) => format!("{line}{kind}: {detail}"),
        (kind, None) => format!("{line}{kind}"),
    }
}

/// Python's `datetime.now().strftime` is the C library's too.
fn strftime_now(format: &str) -> String {
    // No directive gives more than 16 bytes for each of its own, unless it asks for padding.
    let mut text = vec![0_u8; 16 * format.len() + 1];
    let format = CString::new(format).unwrap_or_default();
    // SAFETY: zeros are a valid `tm`, `format` ends in NUL, and strftime is told the length of `text`.
    let length = unsafe {
        let mut local = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut local);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &local)
    };
    String::from_utf8_lossy(&text[..length]).into_owned()
}
