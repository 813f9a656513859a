//! Compiles `proto/` with no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let root = PathBuf::from("../../proto");
    println!("cargo:rerun-if-changed={}", root.display());
    let mut files = Vec::new();
    for package in ["reach/v1", "reach/internal/v1", "reach/files/v1"] {
        for entry in fs::read_dir(root.join(package))? {
            files.push(entry?.path());
        }
    }
    files.sort();
    let mut compiler = protox::Compiler::new([root])?;
    compiler.include_imports(true).include_source_info(true).open_files(files)?;
    // The encoded form keeps Reach's own options, which the typed form drops.
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("descriptors.bin"), compiler.encode_file_descriptor_set())?;

    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names().btree_map(["."]);
    // With the transport on, each client gets a `connect` constructor, which clashes with the RPC of that name.
    let builder = tonic_prost_build::configure().build_transport(false);
    Ok(builder.compile_fds_with_config(compiler.file_descriptor_set(), config)?)
}
