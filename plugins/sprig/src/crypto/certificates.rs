//! The functions that give a certificate and its key.

use std::net::IpAddr;

use kitbag_gotmpl::{Context, Error, Kind, Object, Result, Str, Type, Value};

use super::keys::{Key, to_pem};
use super::x509::{Issuer, Request, Role};
use crate::encoding::decode_base64;

pub(super) static TYPE: Type = Type::new("sprig.certificate", Kind::Struct);

/// Both are PEM.
struct Certificate {
    cert: Str,
    key: Str,
}

impl std::fmt::Debug for Certificate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Certificate").finish_non_exhaustive()
    }
}

impl Object for Certificate {
    fn type_of(&self) -> &'static Type {
        &TYPE
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("Cert", self.cert.clone().into()),
            ("Key", self.key.clone().into()),
        ]
    }
}

pub(super) fn authority(context: &Context, args: &[Value]) -> Result<Value> {
    let request = Request {
        role: Role::Authority,
        name: args[0].as_text()?.into(),
        addresses: Vec::new(),
        hosts: Vec::new(),
        days: args[1].as_int()?,
    };
    issue(context, &request, args.get(2), None)
}

pub(super) fn self_signed(context: &Context, args: &[Value]) -> Result<Value> {
    issue(context, &leaf(args)?, args.get(4), None)
}

pub(super) fn signed(context: &Context, args: &[Value]) -> Result<Value> {
    issue(
        context,
        &leaf(args)?,
        args.get(5),
        Some(args[4].as_object()?),
    )
}

pub(super) fn custom(_: &Context, args: &[Value]) -> Result<Value> {
    let decode = |value: &Value, what: &str| {
        let decoded = decode_base64(value.as_str()?).map(Str::from);
        decoded.map_err(|_| Error::new(format_args!("unable to decode base64 {what}")))
    };
    let (cert, key) = (
        decode(&args[0], "certificate")?,
        decode(&args[1], "private key")?,
    );
    Issuer::from_pem(&cert)?;
    Key::from_pem(&key)?;
    Ok(Value::object(Certificate { cert, key }))
}

fn leaf(args: &[Value]) -> Result<Request> {
    let address = |value: &Value| {
        let text = value.as_text()?;
        let address = text.parse().map(|address: IpAddr| address.to_canonical());
        address.map_err(|_| Error::new(format_args!("error parsing ip: {text}")))
    };
    let host = |value: &Value| match value.as_text()? {
        host if host.is_ascii() => Ok(host.into_owned()),
        host => Err(Error::new(format_args!(
            "the DNS name {host:?} is not ASCII"
        ))),
    };
    Ok(Request {
        role: Role::Leaf,
        name: args[0].as_text()?.into(),
        addresses: args[1]
            .as_list()?
            .iter()
            .map(address)
            .collect::<Result<_>>()?,
        hosts: args[2].as_list()?.iter().map(host).collect::<Result<_>>()?,
        days: args[3].as_int()?,
    })
}

/// With no key given, makes one. With no authority, the certificate signs itself.
fn issue(
    context: &Context,
    request: &Request,
    key: Option<&Value>,
    authority: Option<&Certificate>,
) -> Result<Value> {
    let key = match key {
        Some(pem) => Key::from_pem(pem.as_str()?)?,
        None => Key::generate_rsa(context, 2048)?,
    };
    let der = match authority {
        Some(authority) => {
            let issuer = Issuer::from_pem(&authority.cert)?;
            request.sign(context, &key, &issuer, &Key::from_pem(&authority.key)?)?
        }
        None => request.sign(context, &key, &request.as_issuer(&key)?, &key)?,
    };
    Ok(Value::object(Certificate {
        cert: to_pem("CERTIFICATE", &der).into(),
        key: key.to_pem()?.into(),
    }))
}
