//! Prints the public items in a file of rustdoc's JSON, for `cargo xtask public-api`.

use std::io::{Write, stdout};

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let json = std::env::args_os().nth(1).context("name a file of rustdoc's JSON")?;
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    Ok(api.items().try_for_each(|item| writeln!(stdout(), "{item}"))?)
}
