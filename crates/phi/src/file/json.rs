//! Walks a JSON object one member at a time. A parsed map would hide a repeated key.

use serde_json::{Deserializer, Value};

/// A `Value` takes many times the memory of its text, so only small ones are built.
const LARGEST_VALUE: usize = 64 << 10;

/// The text that is still to be read. Errors are reasons for a person to read.
pub(super) struct Json<'a>(pub(super) &'a [u8]);

impl Json<'_> {
    /// Skips `token` if it comes next.
    pub(super) fn eat(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(token.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    fn unexpected(&self, wanted: &str) -> String {
        let next = String::from_utf8_lossy(&self.0[..self.0.len().min(24)]);
        format!("expected {wanted} at {next:?}")
    }

    /// Calls `member` with each key. It must read that key's value.
    pub(super) fn object(
        &mut self,
        mut member: impl FnMut(String, &mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        self.expect("{")?;
        if self.eat("}") {
            return Ok(());
        }
        loop {
            let key = self.string()?;
            self.expect(":")?;
            member(key, self)?;
            if !self.eat(",") {
                return self.expect("}");
            }
        }
    }

    pub(super) fn string(&mut self) -> Result<String, String> {
        let mut strings = Deserializer::from_slice(self.0).into_iter();
        let string = strings.next().and_then(Result::ok);
        let string = string.ok_or_else(|| self.unexpected("a string"))?;
        self.0 = &self.0[strings.byte_offset()..];
        Ok(string)
    }

    pub(super) fn small_value(&mut self) -> Result<Value, String> {
        self.0 = self.0.trim_ascii_start();
        let window = &self.0[..self.0.len().min(LARGEST_VALUE)];
        let mut values = Deserializer::from_slice(window).into_iter();
        let value = values.next().and_then(Result::ok);
        let value = value.ok_or_else(|| self.unexpected("a JSON value of at most 64 KiB"))?;
        self.0 = &self.0[values.byte_offset()..];
        Ok(value)
    }

    pub(super) fn end(self) -> Result<(), String> {
        if self.0.trim_ascii().is_empty() { Ok(()) } else { Err(self.unexpected("the end")) }
    }
}
