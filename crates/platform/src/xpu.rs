//! The process's XPUs, which a plug-in serves.

use std::sync::OnceLock;

use crate::{Error, Platform, Result, Xpu};

static XPUS: OnceLock<Platform> = OnceLock::new();

impl Platform {
    /// The platform that [`Xpu::new`] and [`Xpu::first`] use.
    ///
    /// # Errors
    /// [`Error::NoDevice`], which says what to load, until one is [offered](Self::offer_as_xpu).
    pub fn xpu() -> Result<&'static Self> {
        XPUS.get().ok_or_else(|| Error::NoDevice {
            reason: "nothing serves XPU places: load a plug-in of kind SCULL_KIND_XPU, which has \
                     a device, with scull_plugin::Plugin::load"
                .to_owned(),
        })
    }

    /// Makes this [`Platform::xpu`] for the rest of the process, if it is the first offered that
    /// has XPU devices. Returns whether it did. The plug-in loader calls this.
    pub fn offer_as_xpu(&self) -> bool {
        self.first_device().and_then(Xpu::try_from).is_ok() && XPUS.set(self.clone()).is_ok()
    }
}

impl Xpu {
    /// The XPU with this number in [`Platform::xpu`]. The errors are that function's and
    /// [`Platform::device`]'s.
    pub fn new(number: impl TryInto<i128>) -> Result<Self> {
        Platform::xpu()?.device(number)?.try_into()
    }

    /// The first XPU, or an error that says what to load.
    pub fn first() -> Result<Self> {
        Platform::xpu()?.first_device()?.try_into()
    }
}
