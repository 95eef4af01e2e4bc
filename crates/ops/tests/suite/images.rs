//! The kernel images that the crate embeds.

use rstest::rstest;
use scull_ops::kernel_images;
use scull_platform::{Capability, DriverVersion, Error, ImageFormat};

#[test]
fn every_image_unpacks_to_its_format_and_target() {
    let sets = include_str!("../../cubins/images.rs").matches("ImageSet = {").count();
    assert_eq!(kernel_images().len(), sets);
    for set in kernel_images() {
        for image in set.images() {
            let bytes = image.decompress().unwrap();
            let holds = |text: &str| bytes.windows(text.len()).any(|part| part == text.as_bytes());
            let Capability { major, minor } = image.target();
            assert_eq!(bytes.starts_with(b"\x7fELF"), image.format() == ImageFormat::Cubin);
            assert!(holds(set.name()), "{image} has no kernel of {}", set.name());
            if image.format() == ImageFormat::Ptx {
                assert!(holds(&format!(".target sm_{major}{minor}")), "{image}");
            }
        }
    }
}

#[rstest]
#[case((7, 5), "sm_75")]
#[case((8, 6), "sm_80")]
#[case((8, 9), "sm_80")]
#[case((9, 0), "sm_90")]
#[case((10, 0), "sm_100")]
#[case((12, 1), "sm_120")]
#[case((13, 0), "compute_75")]
fn a_device_gets_the_image_that_suits_it(#[case] device: (u32, u32), #[case] expected: &str) {
    for set in kernel_images() {
        let image = set.select(Capability::new(device.0, device.1), DriverVersion::new(13, 0));
        assert_eq!(image.unwrap().to_string(), expected);
    }
}

#[rstest]
#[case::old_device(Capability::new(7, 0), DriverVersion::new(12, 9))]
#[case::old_driver(Capability::new(9, 0), DriverVersion::new(11, 8))]
fn no_image_is_an_error_that_names_both_sides(
    #[case] device: Capability,
    #[case] driver: DriverVersion,
) {
    for set in kernel_images() {
        let Err(Error::NotFound { wanted, available, .. }) = set.select(device, driver) else {
            panic!("{} has an image for {device} with driver {driver}", set.name());
        };
        assert!(wanted.contains(&device.to_string()) && wanted.contains(&driver.to_string()));
        assert!(available.contains("sm_75") && available.contains("CUDA 12.0"), "{available}");
    }
}

/// That leaves room for the sources in a package of 10 MB.
#[test]
fn the_committed_set_is_under_8_mb() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/cubins")).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!((1..8_000_000).contains(&bytes), "{bytes} bytes");
}
