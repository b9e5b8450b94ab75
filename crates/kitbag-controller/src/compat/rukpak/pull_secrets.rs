//! rukpak also pulls images with the `imagePullSecrets` of the ServiceAccount `default`.

use k8s_openapi::api::core::v1::ServiceAccount;

use crate::fetch::{Error, SystemNamespace};
use kitbag_source::Credentials;

/// Returns the names and contents of those pull secrets that have credentials for this image. Like
/// the kubelet, it skips a Secret that is missing or malformed.
pub async fn default_pull_secrets(
    system: &SystemNamespace,
    image: &str,
) -> Result<Vec<(String, Credentials)>, Error> {
    let shown = system.describe("ServiceAccount", "default");
    let account: ServiceAccount = match system.read("ServiceAccount", "default", &shown).await {
        Err(Error::Missing(_)) => return Ok(Vec::new()),
        account => account?,
    };
    let names = account.image_pull_secrets.into_iter().flatten();
    let mut found = Vec::new();
    for name in names.map(|it| it.name).filter(|name| !name.is_empty()) {
        match system.registry_credentials(Some(&name)).await {
            Ok(credentials) if credentials.fits(image) => found.push((name, credentials)),
            Err(error @ Error::Read(..)) => return Err(error),
            _ => {}
        }
    }
    Ok(found)
}
