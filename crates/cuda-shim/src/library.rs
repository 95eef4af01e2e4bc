//! Finds the driver's functions.

use std::ffi::c_void;
use std::sync::OnceLock;

use libloading::Library;

const FILE: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// Gives the address of the driver function with this name, or null.
pub type Resolver = fn(&str) -> *const c_void;

enum Source {
    Library(Library),
    StandIn(Resolver),
    Absent(String),
}

static SOURCE: OnceLock<Source> = OnceLock::new();

fn source() -> &'static Source {
    // SAFETY: the driver's initialisers have no preconditions, and it is never unloaded.
    SOURCE.get_or_init(|| match unsafe { Library::new(FILE) } {
        Ok(library) => Source::Library(library),
        Err(error) => {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            Source::Absent(format!("the NVIDIA driver could not be loaded ({cause})"))
        }
    })
}

/// Puts a stand-in in the driver's place. Returns false if a driver is in use already.
///
/// # Safety
/// Each address must be null or a function with the signature and the behaviour of the driver's
/// function of that name.
pub unsafe fn set_resolver(resolver: Resolver) -> bool {
    SOURCE.set(Source::StandIn(resolver)).is_ok()
}

/// Why the driver could not be loaded, if it could not.
pub fn load_failure() -> Option<&'static str> {
    match source() {
        Source::Absent(reason) => Some(reason),
        _ => None,
    }
}

/// The function's address, or the result code that a call to it gives.
pub(crate) fn resolve(name: &str) -> Result<usize, u32> {
    const NO_DEVICE: u32 = 100;
    const NEEDS_NEWER_DRIVER: u32 = 36;
    let address = match source() {
        Source::Absent(_) => return Err(NO_DEVICE),
        Source::StandIn(resolver) => resolver(name),
        Source::Library(library) => {
            // SAFETY: the symbol is only read as an address here.
            unsafe { library.get::<*const c_void>(name) }.map_or(std::ptr::null(), |symbol| *symbol)
        }
    };
    if address.is_null() { Err(NEEDS_NEWER_DRIVER) } else { Ok(address as usize) }
}
