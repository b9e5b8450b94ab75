//! Gets a directory's files with the smallest download that the server allows.
//!
//! In order of preference: one commit's trees and then that directory's blobs; one commit in
//! full; the whole history, for a commit that the server will not send alone.

use std::collections::BTreeSet;

use gix_hash::ObjectId;

use super::protocol::{BRANCHES, Connection, Extent, TAGS};
use super::target::Target;
use super::{Error, walk};
use crate::error::Cause;
use kitbag_bundle::Files;
use kitbag_bundle::Limits;

/// A commit, and its files.
type Outcome = Result<(ObjectId, Files), Cause>;

pub struct Checkout<'a> {
    pub connection: Connection<'a>,
    pub directory: &'a str,
    pub limits: Limits,
}

impl Checkout<'_> {
    pub fn run(mut self, target: &Target) -> Outcome {
        match target {
            Target::Name(name) => {
                let tip = self.connection.find(name)?;
                self.shallow(tip.object, tip.object)
            }
            Target::Commit(id) => self.commit(*id),
        }
    }

    fn commit(&mut self, id: ObjectId) -> Outcome {
        if self.connection.allows_any_commit() {
            match self.shallow(id, id) {
                Err(cause) if lacks_object(&cause) => return Err(no_commit(id)),
                Err(cause) if is_refusal(&cause) => self.connection.reconnect()?,
                outcome => return outcome,
            }
        }
        let tips = self.connection.list(&[BRANCHES, TAGS])?;
        if let Some(tip) = tips.iter().find(|tip| tip.commit == id) {
            return self.shallow(tip.object, id);
        }
        let wanted: BTreeSet<_> = tips.iter().map(|tip| tip.object).collect();
        if wanted.is_empty() {
            return Err(no_commit(id));
        }
        match self.download(wanted, Extent::History, id) {
            Err(Cause::Git(Error::LargePack(limit))) => Err(Error::LargeHistory(id, limit).into()),
            outcome => outcome,
        }
    }

    fn shallow(&mut self, wanted: ObjectId, start: ObjectId) -> Outcome {
        if !self.directory.is_empty() && self.connection.allows_filter() {
            match self.download([wanted], Extent::Trees, start) {
                // A server that offers filters may still refuse this one, or requests for blobs.
                Err(cause) if is_refusal(&cause) => self.connection.reconnect()?,
                outcome => return outcome,
            }
        }
        self.download([wanted], Extent::Snapshot, start)
    }

    /// `start` is the commit, or a tag that leads to it.
    fn download(
        &mut self,
        wanted: impl IntoIterator<Item = ObjectId>,
        extent: Extent,
        start: ObjectId,
    ) -> Outcome {
        let mut objects = self.connection.fetch(wanted, extent, self.limits)?;
        if objects.size(&start).is_err() {
            return Err(no_commit(start));
        }
        let (commit, listed) = walk::list(&objects, start, self.directory, self.limits)?;
        let contents: BTreeSet<_> = listed.entries.iter().map(|entry| entry.id).collect();
        if extent == Extent::Trees && contents.iter().any(|id| objects.size(id).is_err()) {
            drop(objects);
            objects = self
                .connection
                .fetch(contents, Extent::Blobs, self.limits)?;
        }
        Ok((commit, walk::files(&objects, &listed, self.limits)?))
    }
}

/// Whether to fall back to a simpler request. A busy or unreachable server has refused nothing,
/// and the simpler request would only make it send more.
fn is_refusal(cause: &Cause) -> bool {
    match cause {
        Cause::Answer { status, .. } => !matches!(status.as_u16(), 408 | 429 | 502..=504),
        _ => matches!(cause, Cause::Git(Error::Refused(_) | Error::Protocol(_))),
    }
}

/// git says "not our ref" for an object that it does not have, or that no ref leads to.
fn lacks_object(cause: &Cause) -> bool {
    matches!(cause, Cause::Git(Error::Refused(text)) if text.contains("not our ref"))
}

fn no_commit(id: ObjectId) -> Cause {
    Error::NoRef(format!("commit {id}")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_server_is_not_asked_for_more() {
        let refuses = |code: u16| {
            let (server, status) = (String::new(), code.try_into().unwrap());
            is_refusal(&Cause::Answer { server, status })
        };
        assert_eq!([408, 429, 502, 503, 504].map(refuses), [false; 5]);
        assert_eq!([400, 422, 500].map(refuses), [true; 3]);
    }
}
