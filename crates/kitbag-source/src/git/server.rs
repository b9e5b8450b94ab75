//! Chooses the transport for a repository's URL. Only HTTP and SSH are allowed.

use gix_transport::client::blocking_io::Transport;
use reqwest::Url;

use super::blocking_bridge::Bridge;
use super::{http, ssh};
use crate::auth::Access;
use crate::error::Cause;
use crate::http::HttpClient;
use crate::network::Network;

pub enum Server {
    Http(HttpClient),
    Ssh(ssh::Address, Access),
}

impl Server {
    pub async fn at(url: &str, network: &Network, access: &Access) -> Result<Self, Cause> {
        let mut access = access.clone();
        match Url::parse(url) {
            Ok(parsed) if matches!(parsed.scheme(), "http" | "https") => {
                if parsed.query().or(parsed.fragment()).is_some() {
                    return Err(Cause::Url("a repository's URL has no ? or #".to_owned()));
                }
                HttpClient::open(network, url, &access)
                    .await
                    .map(Self::Http)
            }
            _ => {
                access.insecure |= network.insecure;
                Ok(Self::Ssh(url.parse()?, access))
            }
        }
    }

    pub fn connect<'t>(&'t self, bridge: &'t Bridge) -> Result<Box<dyn Transport + 't>, Cause> {
        Ok(match self {
            Self::Http(client) => Box::new(http::connect(client, bridge)?),
            Self::Ssh(address, access) => Box::new(ssh::connect(address, access, bridge)?),
        })
    }
}
