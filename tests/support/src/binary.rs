//! Finds the `kitbag` binary under test.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Returns the binary that cargo built together with the running test program.
///
/// The test programs are targets of the `kitbag` package, so cargo rebuilds the binary for them.
pub fn kitbag_binary() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(path) = env::var_os("CARGO_BIN_EXE_kitbag") {
            return path.into();
        }
        // A test program that is started without cargo lies in `deps`, one level below the binary.
        let program = env::current_exe().unwrap();
        let path = program.parent().unwrap().with_file_name("kitbag");
        assert!(path.is_file(), "{} is missing", path.display());
        path
    });
    &PATH
}
