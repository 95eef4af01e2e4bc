//! Building a folder of sources, and checking what was built.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use rayon::prelude::*;

use crate::bindings::Bindings;
use crate::error::at;
use crate::manifest::{Hashes, Manifest, hash_files};
use crate::packing::Packing;
use crate::target::{PTX, TARGETS, Target};
use crate::{Error, Nvcc, headers};

const HEADERS: &[&str] = &[".cuh", ".h", ".hpp"];
const INDEX: &str = "images.rs";
const BINDINGS: &str = "bindings.rs";

/// The path of each source under its folder, by the name of its image set.
type Sources<'a> = BTreeMap<&'a str, &'a str>;

/// A folder of `.cu` files, and the folder that their images go to.
#[derive(Debug, Clone)]
pub struct Kernels {
    source: PathBuf,
    output: PathBuf,
    includes: Vec<PathBuf>,
    has_subfolders: bool,
    has_bindings: bool,
    packing: Packing,
}

impl Kernels {
    /// Each `.cu` file directly in `source` becomes one image set. Headers may be in subfolders.
    /// `scull/platform.cuh` and `scull/fault.cuh` are always on the include path.
    pub fn new(source: impl Into<PathBuf>, output: impl Into<PathBuf>) -> Self {
        Self {
            source: source.into(),
            output: output.into(),
            includes: Vec::new(),
            has_subfolders: false,
            has_bindings: false,
            packing: Packing::Zlib,
        }
    }

    /// Adds a folder of headers, which the manifest then covers too.
    #[must_use]
    pub fn with_include(mut self, folder: impl Into<PathBuf>) -> Self {
        self.includes.push(folder.into());
        self
    }

    /// With `true`, the `.cu` files of subfolders are sources too, and the source folder is on the
    /// include path. No two sources may then have one file name.
    #[must_use]
    pub fn with_subfolders(self, has_subfolders: bool) -> Self {
        Self { has_subfolders, ..self }
    }

    /// With `true`, a build also writes `bindings.rs`: the kernels, their argument structs, and the
    /// sources' enums and constants, in Rust. Include it in place of `images.rs`. Host and kernel
    /// then cannot disagree, since [`check`](Self::check) fails until they are built again.
    ///
    /// Each item is in a module that has the name of the file that declares it. The layouts are
    /// read from the host compiler's debug information, so that must be `g++` on Linux.
    #[must_use]
    pub fn with_bindings(self, has_bindings: bool) -> Self {
        Self { has_bindings, ..self }
    }

    /// With `true`, images are compressed with lzip in place of zlib. Those with many kernels are
    /// then about a quarter of the size, and slower to unpack.
    #[must_use]
    pub fn with_lzip(self, is_lzip: bool) -> Self {
        Self { packing: if is_lzip { Packing::Lzip } else { Packing::Zlib }, ..self }
    }

    /// Compiles every source for every target, and writes the images, `images.rs` and
    /// `manifest.json`. If a source does not compile, the output stays as it was.
    pub fn build(&self, nvcc: &Nvcc) -> Result<(), Error> {
        let hashes = self.source_hashes()?;
        let sources = self.sources(&hashes)?;
        let jobs: Vec<_> = sources
            .iter()
            .flat_map(|(&name, &path)| TARGETS.iter().map(move |&target| (name, path, target)))
            .collect();
        let own_headers = headers::unpack()?;
        let mut includes = [&self.includes[..], &[own_headers.path().to_owned()]].concat();
        includes.extend(self.has_subfolders.then(|| self.source.clone()));
        let compile = |&(name, path, target): &(&str, &str, Target)| {
            let image = nvcc.compile(&self.source, path, &includes, target)?;
            Ok((target.file_name(name, self.packing), image))
        };
        let images: BTreeMap<_, _> = jobs.par_iter().map(compile).collect::<Result<_, Error>>()?;
        let pack = |(name, image): (&String, &Vec<u8>)| {
            Ok((name.clone(), self.packing.pack(image).map_err(at(&self.output.join(name)))?))
        };
        let mut files: Vec<_> = images.par_iter().map(pack).collect::<Result<_, Error>>()?;
        files.push((INDEX.to_owned(), index(&sources, nvcc, self.packing).into_bytes()));
        if self.has_bindings {
            let mut bindings = Bindings::new(includes.iter().chain([&self.source]))?;
            for (name, path) in &sources {
                let object = nvcc.describe(&self.source, path, &includes)?;
                let added =
                    bindings.add(name, &object, &images[&PTX.file_name(name, self.packing)]);
                added.map_err(|reason| Error::Binding { path: self.source.join(path), reason })?;
            }
            files.push((BINDINGS.to_owned(), bindings.to_string().into_bytes()));
        }

        fs::create_dir_all(&self.output).map_err(at(&self.output))?;
        for outdated in self.output_hashes()?.keys().map(|name| self.output.join(name)) {
            fs::remove_file(&outdated).map_err(at(&outdated))?;
        }
        for (name, bytes) in files {
            let path = self.output.join(name);
            fs::write(&path, bytes).map_err(at(&path))?;
        }
        Manifest::new(nvcc.version(), hashes, self.output_hashes()?).write(&self.output)
    }

    /// Fails if the sources, headers, flags or images differ from the manifest. It needs no nvcc.
    pub fn check(&self) -> Result<(), Error> {
        let (built, outputs) = (Manifest::read(&self.output)?, self.output_hashes()?);
        let lacks_bindings = self.has_bindings && !outputs.contains_key(BINDINGS);
        let now = Manifest::new(&built.nvcc, self.source_hashes()?, outputs);
        let mut differences = built.differences(&now);
        if lacks_bindings && differences.is_empty() {
            differences.push(format!("{BINDINGS} is missing"));
        }
        if differences.is_empty() {
            Ok(())
        } else {
            Err(Error::Stale { output: self.output.clone(), differences })
        }
    }

    fn source_hashes(&self) -> Result<Hashes, Error> {
        let mut hashes = headers::hashes();
        hashes.extend(hash_files(&self.source, &[".cu"], self.has_subfolders)?);
        hashes.extend(hash_files(&self.source, HEADERS, true)?);
        for (number, folder) in self.includes.iter().enumerate() {
            let headers = hash_files(folder, HEADERS, true)?.into_iter();
            hashes.extend(headers.map(|(name, hash)| (format!("<include {number}>/{name}"), hash)));
        }
        Ok(hashes)
    }

    fn output_hashes(&self) -> Result<Hashes, Error> {
        let endings = [".cubin.z", ".ptx.z", ".cubin.lz", ".ptx.lz", ".rs"];
        let mut hashes = hash_files(&self.output, &endings, false)?;
        // Other Rust files in the folder are the caller's, and must never be removed.
        hashes.retain(|name, _| {
            name == INDEX || !name.ends_with(".rs") || self.has_bindings && name == BINDINGS
        });
        Ok(hashes)
    }

    fn sources<'a>(&self, hashes: &'a Hashes) -> Result<Sources<'a>, Error> {
        let is_identifier = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_lowercase())
                && name
                    .chars()
                    .all(|next| next.is_ascii_lowercase() || next.is_ascii_digit() || next == '_')
        };
        let mut sources = Sources::new();
        for path in hashes.keys() {
            let Some(stem) = path.strip_suffix(".cu") else { continue };
            let name = stem.rsplit_once('/').map_or(stem, |(_, name)| name);
            let reason = if !is_identifier(name) {
                "the name becomes a Rust static, so it must be in snake_case"
            } else if sources.insert(name, path).is_some() {
                "a source in another folder has this name"
            } else {
                continue;
            };
            return Err(Error::Source { path: self.source.join(path), reason });
        }
        if sources.is_empty() {
            return Err(Error::Source {
                path: self.source.clone(),
                reason: "it holds no .cu file",
            });
        }
        Ok(sources)
    }
}

fn index(sources: &Sources<'_>, nvcc: &Nvcc, packing: Packing) -> String {
    let (major, minor) = nvcc.release();
    let mut text = "// Generated by scull-build. Do not edit.\n".to_owned();
    for (name, path) in sources {
        let constant = name.to_uppercase();
        text += &format!(
            "\n/// The kernels of `{path}`.\n\
             pub static {constant}: scull_platform::ImageSet = {{\n    \
             use scull_platform::{{Capability, DriverVersion, Image, ImageFormat, ImageSet}};\n    \
             static IMAGES: &[Image] = &[\n"
        );
        for target in TARGETS {
            let format = if target.is_ptx { "Ptx" } else { "Cubin" };
            text += &format!(
                "        Image::{}(ImageFormat::{format}, Capability::new({}, {}), include_bytes!(\"{}\")),\n",
                packing.constructor(),
                target.major,
                target.minor,
                target.file_name(name, packing),
            );
        }
        text += &format!(
            "    ];\n    ImageSet::new(\"{name}\", DriverVersion::new({major}, {minor}), IMAGES)\n}};\n"
        );
    }
    text
}
