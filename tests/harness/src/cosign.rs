//! Signs images with the real cosign and a local key. It contacts no transparency log or other
//! service.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::tools;

const COSIGN_2: &str = "channels: [conda-forge, nodefaults]\ndependencies: [cosign=2.6.0]\n";

#[derive(Clone, Copy, Debug)]
pub enum Cosign {
    /// cosign 2 writes the tag `sha256-HEX.sig`.
    Two,
    /// cosign 3 writes a Sigstore bundle that refers to the image.
    Three,
}

/// A signer holds one key pair.
pub struct Signer(TempDir);

impl Signer {
    pub fn new() -> Result<Self> {
        let signer = Self(tempfile::tempdir()?);
        tools::output(signer.command(Cosign::Three)?.arg("generate-key-pair"))?;
        Ok(signer)
    }

    /// Makes a signer from a private key in PEM.
    pub fn import(pem: &str) -> Result<Self> {
        let signer = Self(tempfile::tempdir()?);
        std::fs::write(signer.0.path().join("given.pem"), pem)?;
        let import = [
            "import-key-pair",
            "--key=given.pem",
            "--output-key-prefix=cosign",
        ];
        tools::output(signer.command(Cosign::Three)?.args(import))?;
        Ok(signer)
    }

    pub fn public_key(&self) -> PathBuf {
        self.0.path().join("cosign.pub")
    }

    pub fn sign(&self, cosign: Cosign, reference: &str) -> Result<()> {
        let offline = ["--tlog-upload=false", "--use-signing-config=false"];
        let mut command = self.command(cosign)?;
        command.args(["sign", "--key=cosign.key"]).args(offline);
        tools::output(command.arg(reference)).map(drop)
    }

    fn command(&self, cosign: Cosign) -> Result<Command> {
        let mut command = match cosign {
            Cosign::Two => Command::new(tools::environment("cosign", COSIGN_2)?.join("bin/cosign")),
            Cosign::Three => tools::command("cosign")?,
        };
        let directory = self.0.path();
        (command.current_dir(directory).env_clear())
            .env("HOME", directory)
            .env("COSIGN_PASSWORD", "");
        Ok(command)
    }
}
