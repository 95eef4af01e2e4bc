//! What each source is compiled for, and how.

use crate::packing::Packing;

/// No fast math and no fused multiply-add, so that a GPU gives the CPU's bits.
pub(crate) const FLAGS: &[&str] = &[
    "-std=c++17",
    "-O3",
    "--fmad=false",
    "--ftz=false",
    "--prec-div=true",
    "--prec-sqrt=true",
    "--Werror=all-warnings",
];

pub(crate) const TARGETS: &[Target] = &[
    Target::cubin(7, 5),
    Target::cubin(8, 0),
    Target::cubin(9, 0),
    Target::cubin(10, 0),
    Target::cubin(12, 0),
    PTX,
];

pub(crate) const PTX: Target = Target { is_ptx: true, major: 7, minor: 5 };

#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) is_ptx: bool,
    pub(crate) major: u32,
    pub(crate) minor: u32,
}

impl Target {
    const fn cubin(major: u32, minor: u32) -> Self {
        Self { is_ptx: false, major, minor }
    }

    /// nvcc's name for it.
    pub(crate) fn arch(self) -> String {
        format!("{}_{}{}", if self.is_ptx { "compute" } else { "sm" }, self.major, self.minor)
    }

    pub(crate) fn format(self) -> &'static str {
        if self.is_ptx { "ptx" } else { "cubin" }
    }

    pub(crate) fn file_name(self, source: &str, packing: Packing) -> String {
        format!("{source}.{}.{}.{}", self.arch(), self.format(), packing.extension())
    }
}
