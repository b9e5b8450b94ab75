//! The DER of a certificate, with the fields and extensions that Sprig's has, in Go's order.

use std::net::IpAddr;

use kitbag_gotmpl::{Context, Error, Result};
use sha2::{Digest, Sha256};
use yasna::models::{ObjectIdentifier, TaggedDerValue};
use yasna::tags::{TAG_GENERALIZEDTIME, TAG_PRINTABLESTRING, TAG_UTCTIME, TAG_UTF8STRING};
use yasna::{ASN1Result, Tag, construct_der};

use super::keys::Key;
use crate::random::Random;
use crate::time::Time;

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const SUBJECT_KEY_ID: &[u64] = &[2, 5, 29, 14];
const KEY_USAGE: &[u64] = &[2, 5, 29, 15];
const ALTERNATIVE_NAMES: &[u64] = &[2, 5, 29, 17];
const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
const AUTHORITY_KEY_ID: &[u64] = &[2, 5, 29, 35];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const SERVER_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 1];
const CLIENT_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 2];

const DAY_NANOS: i64 = 86_400_000_000_000;

type Der = Vec<u8>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Authority,
    Leaf,
}

/// What a certificate is to say.
pub(super) struct Request {
    pub role: Role,
    pub name: String,
    pub addresses: Vec<IpAddr>,
    pub hosts: Vec<String>,
    pub days: i64,
}

/// What a certificate takes from the one that signs it.
pub(super) struct Issuer {
    subject: Der,
    public_key: Der,
    key_id: Option<Vec<u8>>,
}

impl Issuer {
    pub fn from_pem(text: &[u8]) -> Result<Self> {
        let block = pem::parse(text).map_err(|_| Error::new("unable to decode certificate"))?;
        Self::from_der(block.contents()).ok_or_else(|| Error::new("error parsing certificate"))
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        let mut fields = members(members(der).ok()?.first()?).ok()?;
        // The version and the extensions are optional, and have context tags 0 and 3.
        fields.retain(|field| field[0] != 0xa0);
        let extensions = match fields.iter().find(|field| field[0] == 0xa3) {
            Some(field) => members(
                yasna::parse_der(field, |r| r.read_tagged_der())
                    .ok()?
                    .value(),
            )
            .ok()?,
            None => Vec::new(),
        };
        let key_id = extensions.iter().find_map(|extension| {
            let parts = members(extension).ok()?;
            let octets = |der: &[u8]| yasna::parse_der(der, |reader| reader.read_bytes()).ok();
            (*parts.first()? == oid(SUBJECT_KEY_ID)).then(|| octets(&octets(parts.last()?)?))?
        });
        Some(Self {
            subject: fields.get(4)?.clone(),
            public_key: fields.get(5)?.clone(),
            key_id,
        })
    }
}

impl Request {
    /// The issuer of a certificate that signs itself.
    pub fn as_issuer(&self, key: &Key) -> Result<Issuer> {
        Ok(Issuer {
            subject: self.subject(),
            public_key: key.public()?,
            key_id: None,
        })
    }

    pub fn sign(&self, context: &Context, key: &Key, issuer: &Issuer, signer: &Key) -> Result<Der> {
        if signer.public()? != issuer.public_key {
            return Err(Error::new(
                "the key of the CA does not match its certificate",
            ));
        }
        let mut random = Random::new(context);
        let (now, public_key) = (Time::now(context), key.public()?);
        let expiry = now.plus(self.days.wrapping_mul(DAY_NANOS).into());
        let extensions = sequence(&self.extensions(&public_key, issuer)?);
        let signed = sequence(&[
            explicit(0, &construct_der(|writer| writer.write_u8(2))),
            construct_der(|writer| writer.write_bigint_bytes(&random.array::<16>(), true)),
            signer.algorithm(),
            issuer.subject.clone(),
            sequence(&[time(&now), time(&expiry)]),
            self.subject(),
            public_key,
            explicit(3, &extensions),
        ]);
        let signature = signer.sign(&mut random, &signed)?;
        let signature = bits(&signature, signature.len() * 8);
        Ok(sequence(&[signed, signer.algorithm(), signature]))
    }

    fn subject(&self) -> Der {
        if self.name.is_empty() {
            return sequence(&[]);
        }
        let printable = |b: u8| b.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&b);
        let tag = if self.name.bytes().all(printable) {
            TAG_PRINTABLESTRING
        } else {
            TAG_UTF8STRING
        };
        let attribute = sequence(&[oid(COMMON_NAME), primitive(tag, self.name.as_bytes())]);
        let set = construct_der(|writer| writer.write_set(|set| set.next().write_der(&attribute)));
        sequence(&[set])
    }

    fn extensions(&self, public_key: &[u8], issuer: &Issuer) -> Result<Vec<Der>> {
        // Digital signature and key encipherment, and for an authority the signing of certificates.
        let (usage, constraints) = match self.role {
            Role::Authority => (bits(&[0b1010_0100], 6), sequence(&[truth()])),
            Role::Leaf => (bits(&[0b1010_0000], 3), sequence(&[])),
        };
        let purposes = sequence(&[oid(SERVER_AUTH), oid(CLIENT_AUTH)]);
        let mut extensions = vec![
            critical(KEY_USAGE, &usage),
            extension(EXTENDED_KEY_USAGE, &purposes),
            critical(BASIC_CONSTRAINTS, &constraints),
        ];
        if self.role == Role::Authority {
            let id = key_id(public_key).map_err(Error::new)?;
            extensions.push(extension(SUBJECT_KEY_ID, &octets(&id)));
        }
        if let Some(id) = issuer
            .key_id
            .as_ref()
            .filter(|_| issuer.subject != self.subject())
        {
            let id = sequence(&[primitive(Tag::context(0), id)]);
            extensions.push(extension(AUTHORITY_KEY_ID, &id));
        }
        extensions.extend(self.alternative_names());
        Ok(extensions)
    }

    fn alternative_names(&self) -> Option<Der> {
        let hosts = self
            .hosts
            .iter()
            .map(|host| primitive(Tag::context(2), host.as_bytes()));
        let addresses = self.addresses.iter().map(|address| match address {
            IpAddr::V4(address) => primitive(Tag::context(7), &address.octets()),
            IpAddr::V6(address) => primitive(Tag::context(7), &address.octets()),
        });
        let names: Vec<_> = hosts.chain(addresses).collect();
        let wrap = if self.name.is_empty() {
            critical
        } else {
            extension
        };
        (!names.is_empty()).then(|| wrap(ALTERNATIVE_NAMES, &sequence(&names)))
    }
}

/// The first method of RFC 7093.
fn key_id(public_key: &[u8]) -> ASN1Result<Vec<u8>> {
    let bit_string = members(public_key)?.pop().unwrap_or_default();
    let (key, _) = yasna::parse_der(&bit_string, |reader| reader.read_bitvec_bytes())?;
    Ok(Sha256::digest(key)[..20].to_vec())
}

fn members(sequence: &[u8]) -> ASN1Result<Vec<Der>> {
    yasna::parse_der(sequence, |reader| {
        reader.collect_sequence_of(|member| member.read_der())
    })
}

fn sequence(members: &[Der]) -> Der {
    construct_der(|writer| writer.write_sequence(|all| all.next().write_der(&members.concat())))
}

fn explicit(tag: u64, inner: &[u8]) -> Der {
    construct_der(|writer| writer.write_tagged(Tag::context(tag), |writer| writer.write_der(inner)))
}

fn primitive(tag: Tag, bytes: &[u8]) -> Der {
    let value = TaggedDerValue::from_tag_and_bytes(tag, bytes.to_vec());
    construct_der(|writer| writer.write_tagged_der(&value))
}

fn oid(arcs: &[u64]) -> Der {
    construct_der(|writer| writer.write_oid(&ObjectIdentifier::from_slice(arcs)))
}

fn octets(bytes: &[u8]) -> Der {
    construct_der(|writer| writer.write_bytes(bytes))
}

fn bits(bytes: &[u8], count: usize) -> Der {
    construct_der(|writer| writer.write_bitvec_bytes(bytes, count))
}

fn truth() -> Der {
    construct_der(|writer| writer.write_bool(true))
}

fn extension(id: &[u64], value: &[u8]) -> Der {
    sequence(&[oid(id), octets(value)])
}

fn critical(id: &[u64], value: &[u8]) -> Der {
    sequence(&[oid(id), truth(), octets(value)])
}

/// RFC 5280 wants two digits for the years 1950 to 2049, and four for the others.
fn time(time: &Time) -> Der {
    let text = time.format("20060102150405") + "Z";
    match ("1950".."2050").contains(&&text[..4]) {
        true => primitive(TAG_UTCTIME, &text.as_bytes()[2..]),
        false => primitive(TAG_GENERALIZEDTIME, text.as_bytes()),
    }
}
