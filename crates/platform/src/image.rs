//! Compiled kernels embedded in a program, and the choice among them.

use std::fmt;
use std::io::Read;

use crate::{Capability, DriverVersion, Error, Result};

/// CUDA's codes for an image that does not suit the device: `INVALID_IMAGE`, `NO_BINARY_FOR_GPU`
/// and `INVALID_SOURCE`. Any other failure may pass, and must not cost the best image for good.
const REFUSALS: [u32; 3] = [200, 209, 300];

/// What an [`Image`] holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImageFormat {
    /// Machine code. It runs on its own major capability, with an equal or higher minor.
    Cubin,
    /// Text that the driver compiles, for its own capability or any higher one.
    Ptx,
}

/// One source file's kernels, compiled for one target.
#[derive(Clone, Copy)]
pub struct Image {
    format: ImageFormat,
    target: Capability,
    compressed: &'static [u8],
    is_lzip: bool,
}

impl Image {
    /// An image whose bytes are in the zlib format, as `scull-build` writes them.
    pub const fn new(format: ImageFormat, target: Capability, compressed: &'static [u8]) -> Self {
        Self { format, target, compressed, is_lzip: false }
    }

    /// An image whose bytes are in the lzip format.
    pub const fn lzip(format: ImageFormat, target: Capability, compressed: &'static [u8]) -> Self {
        Self { is_lzip: true, ..Self::new(format, target, compressed) }
    }

    /// Machine code or PTX.
    pub fn format(&self) -> ImageFormat {
        self.format
    }

    /// The capability that it was compiled for.
    pub fn target(&self) -> Capability {
        self.target
    }

    /// The bytes that a driver loads.
    pub fn decompress(&self) -> Result<Vec<u8>> {
        let damaged = |error: &dyn fmt::Display| {
            Error::invalid_argument("kernel image", format_args!("{self} is damaged: {error}"))
        };
        if !self.is_lzip {
            return miniz_oxide::inflate::decompress_to_vec_zlib(self.compressed)
                .map_err(|error| damaged(&error));
        }
        let mut bytes = Vec::new();
        match lzma_rust2::LzipReader::new(self.compressed).read_to_end(&mut bytes) {
            Ok(0) => Err(damaged(&"it is empty")),
            Ok(_) => Ok(bytes),
            Err(error) => Err(damaged(&error)),
        }
    }

    fn runs_on(&self, device: Capability) -> bool {
        self.target <= device
            && (self.format == ImageFormat::Ptx || self.target.major == device.major)
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self.format {
            ImageFormat::Cubin => "sm",
            ImageFormat::Ptx => "compute",
        };
        write!(f, "{prefix}_{}{}", self.target.major, self.target.minor)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One source file's kernels, compiled for every target. `scull-build` generates these.
#[derive(Debug)]
pub struct ImageSet {
    name: &'static str,
    toolkit: DriverVersion,
    images: &'static [Image],
}

impl ImageSet {
    /// The images that version `toolkit` of the compiler made from the source `name`.
    pub const fn new(name: &'static str, toolkit: DriverVersion, images: &'static [Image]) -> Self {
        Self { name, toolkit, images }
    }

    /// The name of the source.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Every image.
    pub fn images(&self) -> &'static [Image] {
        self.images
    }

    /// The image for a device: the nearest cubin that runs on it, or else the nearest PTX.
    ///
    /// A cubin needs a driver of the toolkit's major version, and PTX one of its full version.
    ///
    /// # Errors
    /// [`Error::NotFound`], which names the device and driver, and the images and their needs.
    pub fn select(&self, device: Capability, driver: DriverVersion) -> Result<&'static Image> {
        let best = self.candidates(device, driver).first().copied();
        best.ok_or_else(|| self.none_fits(device, driver, ""))
    }

    /// Offers each image that should run on the device to `load`, best first, until one is taken.
    ///
    /// A capability does not say all: NVIDIA lets a Jetson refuse the cubins of desktop GPUs.
    pub(crate) fn load_best<T>(
        &self,
        device: Capability,
        driver: DriverVersion,
        mut load: impl FnMut(&Image) -> Result<T>,
    ) -> Result<(&'static Image, T)> {
        let mut refusals = String::new();
        for image in self.candidates(device, driver) {
            match load(image) {
                Err(Error::Driver { code, name, .. }) if REFUSALS.contains(&code) => {
                    let link = if refusals.is_empty() { ", which refused" } else { " and" };
                    refusals += &format!("{link} {image} ({name})");
                }
                loaded => return Ok((image, loaded?)),
            }
        }
        Err(self.none_fits(device, driver, &refusals))
    }

    fn candidates(&self, device: Capability, driver: DriverVersion) -> Vec<&'static Image> {
        let fits = |image: &&Image| image.runs_on(device) && driver >= self.driver_for(image);
        let mut images: Vec<_> = self.images.iter().filter(fits).collect();
        images.sort_by_key(|image| (image.format == ImageFormat::Cubin, image.target));
        images.reverse();
        images
    }

    fn driver_for(&self, image: &Image) -> DriverVersion {
        match image.format {
            ImageFormat::Cubin => DriverVersion::new(self.toolkit.major, 0),
            ImageFormat::Ptx => self.toolkit,
        }
    }

    fn none_fits(&self, device: Capability, driver: DriverVersion, refusals: &str) -> Error {
        let describe = |image| format!("{image} (CUDA {} or newer)", self.driver_for(image));
        Error::NotFound {
            op: self.name,
            wanted: format!(
                "a GPU of capability {device} with a driver for CUDA {driver}{refusals}"
            ),
            available: self.images.iter().map(describe).collect::<Vec<_>>().join(", "),
        }
    }
}
