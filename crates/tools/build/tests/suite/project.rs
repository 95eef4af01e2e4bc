//! A folder of kernels in a temporary place, with a stand-in compiler.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use scull_build::{Error, Kernels, Nvcc};
use tempfile::TempDir;

/// Makes `home/bin/nvcc`. It is a link, because a script that was just written cannot be run while
/// another thread's child still has it open.
pub fn install_nvcc(home: &Path, version: &str) -> Result<PathBuf> {
    let bin = home.join("bin");
    fs::create_dir_all(&bin)?;
    fs::write(bin.join("version"), format!("{version}\n"))?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nvcc");
    std::os::unix::fs::symlink(script, bin.join("nvcc"))?;
    Ok(bin.join("nvcc"))
}

pub struct Project {
    root: TempDir,
    nvcc: Nvcc,
    pub has_subfolders: bool,
    pub has_bindings: bool,
    pub is_lzip: bool,
}

impl Project {
    pub fn new() -> Result<Self> {
        let root = tempfile::tempdir()?;
        let nvcc = Nvcc::at(install_nvcc(&root.path().join("cuda"), "12.9.86")?)?;
        let project =
            Self { root, nvcc, has_subfolders: false, has_bindings: false, is_lzip: false };
        for file in ["src/add.cu", "src/mul.cu", "src/top.h", "src/sub/low.cuh", "inc/lib.hpp"] {
            project.write(file, &format!("// {file}\n"))?;
        }
        Ok(project)
    }

    pub fn built() -> Result<Self> {
        let project = Self::new()?;
        project.build()?;
        Ok(project)
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.root.path().join(file)
    }

    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        let path = self.path(file);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(fs::write(path, text)?)
    }

    pub fn read(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(self.path(file))?)
    }

    pub fn remove(&self, file: &str) -> Result<()> {
        Ok(fs::remove_file(self.path(file))?)
    }

    fn kernels(&self) -> Kernels {
        Kernels::new(self.path("src"), self.path("out"))
            .with_include(self.path("inc"))
            .with_subfolders(self.has_subfolders)
            .with_bindings(self.has_bindings)
            .with_lzip(self.is_lzip)
    }

    pub fn build(&self) -> Result<(), Error> {
        self.kernels().build(&self.nvcc)
    }

    pub fn check(&self) -> Result<(), Error> {
        self.kernels().check()
    }

    /// The bytes of each file in the output folder.
    pub fn output(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let file = |entry: std::io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok((entry.file_name().to_string_lossy().into_owned(), fs::read(entry.path())?))
        };
        fs::read_dir(self.path("out"))?.map(file).collect()
    }
}
