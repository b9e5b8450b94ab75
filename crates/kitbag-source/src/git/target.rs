//! Validates the branch, tag or commit that a user names, before it is sent to a server.

use gix_hash::ObjectId;

use super::error::Error;
use super::protocol::{BRANCHES, TAGS};

#[derive(Clone, Debug, PartialEq)]
pub enum GitRef {
    Branch(String),
    Tag(String),
    Commit(String),
    /// The default branch.
    DefaultBranch,
}

/// A validated [`GitRef`].
#[derive(Debug, PartialEq)]
pub enum Target {
    /// A full name, such as `refs/heads/main`.
    Name(String),
    Commit(ObjectId),
}

impl Target {
    pub fn of(reference: &GitRef) -> Result<Self, Error> {
        let (prefix, given) = match reference {
            GitRef::Commit(id) => return Self::commit(id),
            GitRef::DefaultBranch => return Ok(Self::Name("HEAD".to_owned())),
            GitRef::Branch(branch) => (BRANCHES, branch),
            GitRef::Tag(tag) => (TAGS, tag),
        };
        let name = format!("{prefix}{}", given.strip_prefix(prefix).unwrap_or(given));
        match gix_validate::reference::name(name.as_str().into()) {
            Ok(_) => Ok(Self::Name(name)),
            Err(_) => Err(Error::RefName(given.clone())),
        }
    }

    pub fn commit(id: &str) -> Result<Self, Error> {
        let parsed = ObjectId::from_hex(id.as_bytes());
        (parsed.map(Self::Commit)).map_err(|_| Error::CommitId(id.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_valid_names_and_full_ids_reach_the_server() {
        let branch = |name: &str| Target::of(&GitRef::Branch(name.into())).ok();
        for given in ["fix/ü-1", "refs/heads/fix/ü-1"] {
            assert_eq!(
                branch(given),
                Some(Target::Name("refs/heads/fix/ü-1".into()))
            );
        }
        for bad in ["", "a\nwant b", "a b", "../a", "a*", "a\0", "a^{}"] {
            assert_eq!(branch(bad), None, "{bad:?}");
        }
        let id = "0123456789abcdef0123456789abcdef01234567";
        assert_eq!(
            Target::commit(&id.to_uppercase()).unwrap(),
            Target::Commit(id.parse().unwrap())
        );
        for bad in ["", &id[..7], &id.replace('a', "g")] {
            assert!(Target::commit(bad).is_err(), "{bad:?}");
        }
    }
}
