//! What a build writes, and what it leaves alone.

use std::io::Read;

use anyhow::{Result, anyhow};
use miniz_oxide::inflate::decompress_to_vec_zlib;
use rstest::rstest;
use scull_build::Error;

use super::project::Project;

#[rstest]
#[case("sm_75", "cubin", "Cubin, Capability::new(7, 5)")]
#[case("sm_80", "cubin", "Cubin, Capability::new(8, 0)")]
#[case("sm_90", "cubin", "Cubin, Capability::new(9, 0)")]
#[case("sm_100", "cubin", "Cubin, Capability::new(10, 0)")]
#[case("sm_120", "cubin", "Cubin, Capability::new(12, 0)")]
#[case("compute_75", "ptx", "Ptx, Capability::new(7, 5)")]
fn each_target_is_compiled_and_listed(
    #[case] arch: &str,
    #[case] format: &str,
    #[case] listed_as: &str,
) -> Result<()> {
    let project = Project::built()?;
    let file = format!("mul.{arch}.{format}.z");
    let image =
        decompress_to_vec_zlib(&project.output()?[&file]).map_err(|why| anyhow!("{why}"))?;
    let image = String::from_utf8(image)?;
    // The source's name is relative, which keeps the checkout's path out of an image.
    for line in [
        &format!("-arch={arch}"),
        &format!("--{format}"),
        "--fmad=false",
        "mul.cu",
        &project.path("inc").to_string_lossy(),
        "// src/mul.cu",
        "struct FaultSink {",
        "constexpr u32 kWarpSize = 32;",
    ] {
        assert!(image.lines().any(|found| found == line), "{line} is not in {image}");
    }
    let index = project.read("out/images.rs")?;
    assert!(index.contains(&format!("{listed_as}, include_bytes!(\"{file}\")")), "{index}");
    Ok(())
}

#[test]
fn lzip_replaces_the_zlib_images() -> Result<()> {
    let mut project = Project::built()?;
    project.is_lzip = true;
    project.build()?;
    project.check()?;
    let (output, mut image) = (project.output()?, String::new());
    assert!(output.keys().all(|name| !name.ends_with(".z")));
    lzma_rust2::LzipReader::new(&output["mul.sm_90.cubin.lz"][..]).read_to_string(&mut image)?;
    assert!(image.contains("// src/mul.cu"), "{image}");
    assert!(project.read("out/images.rs")?.contains("Image::lzip(ImageFormat::Ptx"));
    Ok(())
}

#[test]
fn the_output_names_each_source_and_the_compiler() -> Result<()> {
    let project = Project::built()?;
    let index = project.read("out/images.rs")?;
    for part in ["pub static ADD:", "pub static MUL:", "\"add\", DriverVersion::new(12, 9)"] {
        assert!(index.contains(part), "{part} is not in {index}");
    }
    assert!(project.read("out/manifest.json")?.contains("\"nvcc\": \"12.9.86\""));
    Ok(())
}

#[test]
fn images_built_with_another_version_of_sculls_headers_are_stale() -> Result<()> {
    let project = Project::built()?;
    let (entry, manifest) = ("\"scull/fault.cuh\": \"", project.read("out/manifest.json")?);
    project.write("out/manifest.json", &manifest.replace(entry, &format!("{entry}0")))?;
    let message = project.check().unwrap_err().to_string();
    assert!(message.ends_with(": scull/fault.cuh changed"), "{message}");
    Ok(())
}

#[test]
fn a_source_in_a_subfolder_belongs_to_another_set() -> Result<()> {
    let project = Project::built()?;
    let before = project.output()?;
    project.write("src/testing/other.cu", "#error not of this set\n")?;
    project.check()?;
    project.build()?;
    assert_eq!(project.output()?, before);
    Ok(())
}

#[test]
fn a_failing_compile_leaves_the_output_as_it_was() -> Result<()> {
    let project = Project::built()?;
    let before = project.output()?;
    project.write("src/add.cu", "// changed, and compiles\n")?;
    project.write("src/mul.cu", "#error no such operator\n")?;
    let message = project.build().unwrap_err().to_string();
    assert!(message.contains("mul.cu") && message.contains("no such operator"), "{message}");
    assert_eq!(project.output()?, before);
    Ok(())
}

#[test]
fn a_rebuild_removes_the_images_of_a_deleted_source_and_nothing_else() -> Result<()> {
    let project = Project::built()?;
    let others = [
        "out/README",
        "out/mod.rs",
        "out/bindings.rs",
        "out/more_images.rs",
        "out/table.z",
        "out/own.cubin",
    ];
    others.iter().try_for_each(|file| project.write(file, file))?;
    project.remove("src/mul.cu")?;
    project.build()?;
    project.check()?;
    let output = project.output()?;
    let images_of = |source| output.keys().filter(|name| name.starts_with(source)).count();
    assert_eq!((images_of("add."), images_of("mul.")), (6, 0));
    for file in others {
        assert_eq!(project.read(file)?, file);
    }
    Ok(())
}

#[rstest]
fn a_name_that_is_not_snake_case_is_refused(
    #[values("Add2.cu", "2d.cu", "top-k.cu", "a.b.cu", ".cu")] name: &str,
) -> Result<()> {
    let project = Project::new()?;
    project.write(&format!("src/{name}"), "")?;
    let message = project.build().unwrap_err().to_string();
    assert!(message.contains(&format!("src/{name}: ")), "{message}");
    assert!(message.contains("snake_case"), "{message}");
    assert!(!project.path("out").exists());
    Ok(())
}

#[test]
fn a_folder_with_no_source_is_refused() -> Result<()> {
    let project = Project::built()?;
    let before = project.output()?;
    project.remove("src/add.cu")?;
    project.remove("src/mul.cu")?;
    let error = project.build().unwrap_err();
    assert!(
        matches!(&error, Error::Source { path, .. } if *path == project.path("src")),
        "{error}"
    );
    assert_eq!(project.output()?, before);
    Ok(())
}
