//! `kitbag plugin new`: writes a project that needs nothing from kitbag's repository.
//!
//! The projects are the examples of that repository, linked into `starter/`. The Rust one gets a
//! copy of the SDK, so that it builds whether or not a registry has the SDK in this version.

use std::fs;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder, whose name becomes the project's
    dir: PathBuf,

    /// The project's language
    #[arg(long, default_value = "rust")]
    lang: Language,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Rust,
    Python,
}

/// Paths with their content. The suffix hides a file from tools, such as `cargo package`, which
/// leaves out any folder that has a Cargo.toml.
macro_rules! starter {
    ($folder:literal, $suffix:literal: $($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../../../starter/", $folder, "/", $path, $suffix)))),*]
    };
}

type Starter = &'static [(&'static str, &'static str)];

const RUST: Starter = starter!("rust", ".in":
    ".gitignore", "Cargo.toml", "README.md", "bundle/settings.json", "src/lib.rs", "src/tests.rs",
);
const PYTHON: Starter = starter!("python", ".in":
    ".gitignore", "README.md", "app.py", "bundle/app.toml", "pyproject.toml", "requirements.txt",
    "test_workload.py", "workload.py",
);
const SDK: Starter = starter!("sdk", "":
    "LICENSE", "src/component.rs", "src/host.rs", "src/lib.rs", "src/manifests.rs", "src/output.rs",
    "src/testing.rs",
);
const SDK_MANIFEST: &str = include_str!("../../../starter/sdk/Cargo.toml.in");
const WIT: &str = include_str!("../../../wit/provisioner.wit");

pub fn run(Args { dir, lang }: &Args) -> Result<()> {
    let name = project_name(dir)?;
    // A fresh clone has its .git, and nothing of the project is written there.
    let mut present = fs::read_dir(dir).into_iter().flatten().flatten();
    ensure!(
        present.all(|entry| entry.file_name() == ".git"),
        "{} is not empty",
        dir.display()
    );
    for (path, content) in files(*lang, &name) {
        let path = dir.join(path);
        fs::create_dir_all(path.parent().unwrap_or(dir))
            .and_then(|()| fs::write(&path, content))
            .with_context(|| format!("write {}", path.display()))?;
    }
    let readme = dir.join("README.md");
    Ok(writeln!(
        io::stdout(),
        "made {name}; {} has the next steps",
        readme.display()
    )?)
}

/// The folder's name in a form that suits a crate, an image and a ProvisionerClass alike.
fn project_name(dir: &Path) -> Result<String> {
    let dir = path::absolute(dir)?;
    let folder = dir
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase();
    let words = folder.split(|c: char| !c.is_ascii_alphanumeric());
    let name = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    let is_usable = name.starts_with(|c: char| c.is_ascii_lowercase()) && name != "kitbag-sdk";
    Ok(if is_usable { name } else { "plugin".to_owned() })
}

fn files(language: Language, name: &str) -> Vec<(String, String)> {
    let fill = |&(path, content): &(&str, &str)| {
        let content = match path {
            "README.md" => content.replace("NAME", name),
            "Cargo.toml" => (content.replace("../../../plugins/sdk", "kitbag-sdk"))
                .replace(r#""minimal""#, &format!("{name:?}")),
            _ => content.to_owned(),
        };
        (path.to_owned(), content)
    };
    let wit = ("wit/provisioner.wit".to_owned(), WIT.to_owned());
    match language {
        Language::Python => PYTHON.iter().map(fill).chain([wit]).collect(),
        Language::Rust => {
            let sdk = SDK
                .iter()
                .map(fill)
                .chain([wit, ("Cargo.toml".to_owned(), sdk_manifest())]);
            let sdk = sdk.map(|(path, content)| (format!("kitbag-sdk/{path}"), content));
            RUST.iter().map(fill).chain(sdk).collect()
        }
    }
}

/// The SDK's dependencies, under a package that inherits nothing from a workspace.
fn sdk_manifest() -> String {
    let is_needed =
        |table: &&str| table.starts_with("[dependencies") || table.starts_with("[target");
    let tables: Vec<_> = SDK_MANIFEST.split("\n\n").filter(is_needed).collect();
    format!(
        "[package]\nname = \"kitbag-sdk\"\nversion = {:?}\nedition = \"2024\"\nrust-version = {:?}\nlicense = {:?}\n\n{}\n",
        env!("CARGO_PKG_VERSION"),
        env!("CARGO_PKG_RUST_VERSION"),
        env!("CARGO_PKG_LICENSE"),
        tables.join("\n\n")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_gives_a_usable_name() {
        for (folder, name) in [
            ("a/My Plugin_2/", "my-plugin-2"),
            ("a\"\nb", "a-b"),
            ("2fa", "plugin"),
            ("插件", "plugin"),
            ("kitbag-sdk", "plugin"),
        ] {
            assert_eq!(project_name(Path::new(folder)).unwrap(), name);
        }
    }
}
