//! Choosing a kernel image, and unpacking it.

use std::io::Write;

use lzma_rust2::{LzipOptions, LzipWriter};
use miniz_oxide::deflate::compress_to_vec_zlib;
use rstest::rstest;
use scull_platform::ImageFormat::{Cubin, Ptx};
use scull_platform::{Capability, DriverVersion, Error, Image, ImageFormat, ImageSet, Result};

type Version = (u32, u32);

const fn empty(format: ImageFormat, major: u32, minor: u32) -> Image {
    Image::new(format, Capability::new(major, minor), &[])
}

static SHIPPED: ImageSet = ImageSet::new(
    "scatter",
    DriverVersion::new(12, 9),
    &[
        empty(Cubin, 7, 5),
        empty(Cubin, 8, 0),
        empty(Cubin, 9, 0),
        empty(Cubin, 10, 0),
        empty(Cubin, 12, 0),
        empty(Ptx, 7, 5),
    ],
);

fn select(set: &ImageSet, device: Version, driver: Version) -> Result<String> {
    set.select(Capability::new(device.0, device.1), DriverVersion::new(driver.0, driver.1))
        .map(Image::to_string)
}

#[rstest]
#[case((7, 5), (12, 9), "sm_75")]
#[case((8, 6), (12, 9), "sm_80")]
#[case((8, 9), (12, 9), "sm_80")]
#[case((9, 0), (12, 9), "sm_90")]
#[case((10, 3), (12, 9), "sm_100")]
#[case((12, 1), (12, 9), "sm_120")]
#[case::between_cubins((11, 0), (13, 0), "compute_75")]
#[case::after_every_cubin((13, 0), (12, 9), "compute_75")]
#[case::oldest_driver((9, 0), (12, 0), "sm_90")]
#[case::newer_driver((9, 0), (13, 0), "sm_90")]
fn a_device_gets_the_image_that_suits_it(
    #[case] device: Version,
    #[case] driver: Version,
    #[case] expected: &str,
) {
    assert_eq!(select(&SHIPPED, device, driver).as_deref(), Ok(expected));
}

#[rstest]
#[case::old_device((7, 0), (12, 9))]
#[case::driver_too_old_for_cubins((8, 6), (11, 8))]
#[case::driver_too_old_for_ptx((13, 0), (12, 8))]
fn no_image_is_an_error_that_names_both_sides(#[case] device: Version, #[case] driver: Version) {
    let error = select(&SHIPPED, device, driver).unwrap_err();
    assert!(matches!(error, Error::NotFound { op: "scatter", .. }));
    let parts = [
        &format!("capability {}.{}", device.0, device.1),
        &format!("driver for CUDA {}.{}", driver.0, driver.1),
        "sm_75 (CUDA 12.0 or newer)",
        "sm_120 (CUDA 12.0 or newer)",
        "compute_75 (CUDA 12.9 or newer)",
    ];
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
}

#[rstest]
#[case((8, 0), "sm_80")]
#[case((8, 9), "sm_86")]
#[case((10, 0), "compute_90")]
fn the_nearest_of_several_images_wins(#[case] device: Version, #[case] expected: &str) {
    static IMAGES: [Image; 4] =
        [empty(Cubin, 8, 6), empty(Ptx, 9, 0), empty(Cubin, 8, 0), empty(Ptx, 8, 9)];
    let set = ImageSet::new("dense", DriverVersion::new(12, 9), &IMAGES);
    assert_eq!(select(&set, device, (12, 9)).as_deref(), Ok(expected));
}

#[rstest]
#[case::empty(Vec::clear)]
#[case::cut_off(|bytes: &mut Vec<u8>| bytes.truncate(bytes.len() / 2))]
#[case::wrong_checksum(|bytes: &mut Vec<u8>| *bytes.last_mut().unwrap() ^= 1)]
fn a_damaged_image_is_an_error_that_names_it(
    #[case] damage: fn(&mut Vec<u8>),
    #[values(false, true)] is_lzip: bool,
) {
    let image = if is_lzip { Image::lzip } else { Image::new };
    let unpack = |bytes: Vec<u8>| image(Cubin, Capability::new(9, 0), bytes.leak()).decompress();
    let contents = b"machine code".repeat(100);
    let mut compressed = compress_to_vec_zlib(&contents, 6);
    if is_lzip {
        let mut writer = LzipWriter::new(Vec::new(), LzipOptions::with_preset(0));
        writer.write_all(&contents).unwrap();
        compressed = writer.finish().unwrap();
    }
    assert_eq!(unpack(compressed.clone()), Ok(contents));
    damage(&mut compressed);
    let error = unpack(compressed).unwrap_err();
    assert!(error.to_string().contains("sm_90 is damaged"), "{error}");
}
