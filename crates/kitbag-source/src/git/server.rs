//! Decides from a repository's URL how it is reached. Only HTTP and SSH are ever spoken.

use gix_transport::client::blocking_io::Transport;
use reqwest::Url;

use super::tether::Tether;
use super::{Repository, http, ssh};
use crate::error::Cause;
use crate::web::{Access, Web};

pub enum Server {
    Http(Web),
    Ssh(ssh::Address, Access),
}

impl Server {
    pub async fn at(repository: &Repository<'_>) -> Result<Self, Cause> {
        let (url, network) = (repository.url.trim(), repository.network);
        let mut access = repository.access.clone();
        match Url::parse(url) {
            Ok(parsed) if matches!(parsed.scheme(), "http" | "https") => {
                if parsed.query().or(parsed.fragment()).is_some() {
                    return Err(Cause::Url("a repository's URL has no ? or #".to_owned()));
                }
                Web::open(network, url, &access).await.map(Self::Http)
            }
            _ => {
                access.insecure |= network.insecure;
                Ok(Self::Ssh(url.parse()?, access))
            }
        }
    }

    pub fn connect<'t>(&'t self, tether: &'t Tether) -> Result<Box<dyn Transport + 't>, Cause> {
        Ok(match self {
            Self::Http(web) => Box::new(http::connect(web, tether)?),
            Self::Ssh(address, access) => Box::new(ssh::connect(address, access, tether)?),
        })
    }
}
