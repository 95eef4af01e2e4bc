//! The direction of imports inside `crates/ops/src` and `kernels`.

use std::path::Path;

use anyhow::{Context, Result};
use walkdir::WalkDir;

/// A folder may import from itself and from those of a lower layer. A folder that is not listed
/// holds public ops, and is above them all.
const LAYERS: [&[&str]; 8] = [
    &["support"],
    &["index"],
    &["copy", "dot", "elementwise"],
    &["take"],
    &["combine"],
    &["pool"],
    &["tensor"],
    &["indexing"],
];

fn layer(folder: &str) -> usize {
    LAYERS.iter().position(|layer| layer.contains(&folder)).unwrap_or(LAYERS.len())
}

/// The lines under `root` that name, after `marker`, a folder that is not below their own.
fn upward_imports(root: &str, marker: &str) -> Result<Vec<String>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(root);
    let (mut upward, mut seen) = (Vec::new(), 0);
    for entry in WalkDir::new(&root).min_depth(2) {
        let path = entry?.into_path();
        if path.is_dir() {
            continue;
        }
        let file = path.strip_prefix(&root)?;
        let own = file.iter().next().and_then(|name| name.to_str()).context("an odd path")?;
        let text = std::fs::read_to_string(&path)?;
        let is_code = |line: &&str| !["//", "#[doc"].iter().any(|it| line.trim().starts_with(it));
        for line in text.lines().filter(is_code) {
            let Some((_, rest)) = line.split_once(marker) else { continue };
            let folder = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next();
            // `scull/` has the headers that scull-build gives to every kernel.
            let folder = folder.filter(|&folder| folder != own && folder != "scull");
            if folder.is_some_and(|folder| layer(folder) >= layer(own)) {
                upward.push(format!("{}: {line}", file.display()));
            }
            seen += 1;
        }
    }
    assert!(seen > 0, "{} has no imports", root.display());
    Ok(upward)
}

#[test]
fn the_folders_of_ops_import_only_from_lower_ones() -> Result<()> {
    assert_eq!(upward_imports("crates/ops/src", "crate::")?, [""; 0]);
    Ok(())
}

#[test]
fn the_folders_of_kernels_include_only_from_lower_ones() -> Result<()> {
    assert_eq!(upward_imports("kernels", "#include \"")?, [""; 0]);
    Ok(())
}
