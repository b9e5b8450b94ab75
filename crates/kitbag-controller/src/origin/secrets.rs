//! The logins and keys that Secrets of the system namespace hold.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};

use super::{Error, Registries};
use kitbag_api::Verify;
use kitbag_source::{Access, Credentials, Fetcher, Keys, Login};

impl Registries {
    pub(super) async fn login(&self, name: &str) -> Result<Access, Error> {
        let shown = format!("the auth secret {}/{name}", self.system_namespace);
        let mut data = self.secret(name, &shown).await?;
        let mut take = |key: &str| data.remove(key).map(|it| it.0).filter(|it| !it.is_empty());
        // `echo` and editors end a file with a line break, which no login has.
        let line = |bytes: Option<Vec<u8>>| {
            let bytes = bytes.unwrap_or_default();
            (String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n'])).to_owned()
        };
        let login = match (take("username"), take("password")) {
            (None, None) => None,
            (username, password) => Some(Login {
                username: line(username),
                password: line(password),
            }),
        };
        let parse =
            |pem: Vec<u8>| kitbag_source::parse_authorities(&pem, &format!("ca.crt of {shown}"));
        let access = Access {
            login,
            ssh_keys: Vec::from_iter(take("ssh-privatekey")),
            known_hosts: take("ssh-knownhosts"),
            authorities: take("ca.crt").map(parse).transpose()?.unwrap_or_default(),
            insecure: false,
        };
        if access.login.is_none() && access.ssh_keys.is_empty() && access.authorities.is_empty() {
            return Err(Error::NoLogin(shown));
        }
        Ok(access)
    }

    pub(super) async fn credentials(
        &self,
        pull_secret: Option<&str>,
    ) -> Result<Credentials, Error> {
        let Some(name) = pull_secret else {
            return Ok(Credentials::Docker);
        };
        let shown = format!("the pull secret {}/{name}", self.system_namespace);
        let mut data = self.secret(name, &shown).await?;
        let config = (data.remove(".dockerconfigjson")).or_else(|| data.remove(".dockercfg"));
        Ok(Credentials::DockerConfig(
            config.ok_or(Error::NoCredentials(shown))?.0,
        ))
    }

    /// The `imagePullSecrets` of the ServiceAccount `default` that have a login for this image, by
    /// name. Like the kubelet, it passes over one that is missing or malformed.
    pub(super) async fn default_credentials(
        &self,
        image: &str,
    ) -> Result<Vec<(String, Credentials)>, Error> {
        let shown = format!("the ServiceAccount {}/default", self.system_namespace);
        let account: ServiceAccount = match self.read("ServiceAccount", "default", &shown).await {
            Err(Error::Missing(_)) => return Ok(Vec::new()),
            account => account?,
        };
        let names = account.image_pull_secrets.into_iter().flatten();
        let mut found = Vec::new();
        for name in names.map(|it| it.name).filter(|name| !name.is_empty()) {
            match self.credentials(Some(&name)).await {
                Ok(credentials) if credentials.fits(image) => found.push((name, credentials)),
                Err(error @ Error::Read(..)) => return Err(error),
                _ => {}
            }
        }
        Ok(found)
    }

    pub(super) async fn verifying(&self, verify: Option<&Verify>) -> Result<Fetcher, Error> {
        Ok(match verify {
            Some(verify) => (self.images.clone()).requiring(self.keys(&verify.secret_name).await?),
            None => self.images.clone(),
        })
    }

    async fn keys(&self, name: &str) -> Result<Keys, Error> {
        let shown = format!("the key secret {}/{name}", self.system_namespace);
        let mut data = self.secret(name, &shown).await?;
        data.retain(|entry, _| entry.to_ascii_lowercase().ends_with(".pub"));
        if data.is_empty() {
            return Err(Error::NoKeys(shown));
        }
        let mut keys = Keys::default();
        for (entry, pem) in data {
            keys.add(&format!("{entry} of {shown}"), &pem.0)?;
        }
        Ok(keys)
    }

    async fn secret(&self, name: &str, shown: &str) -> Result<BTreeMap<String, ByteString>, Error> {
        let secret: Secret = self.read("Secret", name, shown).await?;
        Ok(secret.data.unwrap_or_default())
    }
}
