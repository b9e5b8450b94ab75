//! All that must outlive the controller about one instance, apart from its revisions' objects.
//!
//! This is a stored format. Fields may be added with a default; anything else needs a new version
//! and a migration. The samples in `formats/` must open for ever.

use jiff::Timestamp;
use kitbag_api::{ConditionKind, InstanceStatus};
use serde::{Deserialize, Serialize};

use kitbag_plan::{Adoption, Hash, Inventory, Operation, Rollout, Stage, Uninstall};

const REVISIONS_KEPT: usize = 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// Of the instance. One that is restored from a backup has another.
    pub uid: String,
    /// The oldest first.
    pub revisions: Vec<Revision>,
    pub serving: Option<Serving>,
    /// The last revision that was applied in full.
    pub installed: Option<u32>,
    /// The last revision that passed its hooks and was healthy after them.
    pub healthy: Option<u32>,
    pub rejected: Option<Rejected>,
    /// Counts rollouts and uninstalls, to name their hooks' runs.
    pub runs: u32,
    /// Of the spec and annotations last acted on. When a person changes them, failures are retried.
    pub attempt: Option<Hash>,
    pub adoption: Adoption,
    pub leaving: Option<Leaving>,
    pub inventory: Inventory,
    /// Of the controller that serves it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<String>,
    /// Some objects may still bear the label of the shard before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moving: bool,
    /// The Helm release that the first rollout took over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm_release: Option<HelmRelease>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HelmRelease {
    /// Its last revision, from which the revisions that a plugin is told count on.
    pub revision: u32,
    /// Whether Helm has been made to forget it.
    pub retired: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub number: u32,
    pub created: Timestamp,
    pub bundle_name: String,
    pub digest: String,
    pub version: Option<String>,
    /// Of the config, the namespace, the release name and the request to render.
    pub settings: Hash,
    /// How many Secrets hold it.
    pub parts: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    /// The Secret with the values that `kitbag install` gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values_secret: Option<String>,
    /// When its provisioner wants it rendered again, for instance to renew a certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

/// What a revision installs and where, as opposed to its version and its values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub class: String,
    pub package: Option<String>,
    pub namespace: String,
    pub release: String,
}

/// What a render depends on. Any digest or class fits one that is not known.
pub struct RenderInputs<'a> {
    pub bundle_name: &'a str,
    pub digest: Option<&'a str>,
    pub class: Option<&'a str>,
    pub settings: Hash,
}

impl Revision {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    /// Whether it was rendered from these inputs.
    pub fn is_of(&self, inputs: &RenderInputs<'_>) -> bool {
        let classes = inputs
            .class
            .zip(self.identity.as_ref().map(|it| it.class.as_str()));
        (self.bundle_name.as_str(), self.settings) == (inputs.bundle_name, inputs.settings)
            && inputs.digest.is_none_or(|digest| digest == self.digest)
            && classes.is_none_or(|(wanted, own)| wanted == own)
    }
}

/// The rollout that was started last. It stays when it is done.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Serving {
    pub revision: u32,
    pub started: Timestamp,
    pub rollout: Rollout,
    /// What the provisioner and the API server have warned of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// A revision that failed and was rolled back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejected {
    pub revision: u32,
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leaving {
    pub started: Timestamp,
    /// The instance was deleted with `--cascade=orphan`.
    pub orphaned: bool,
    /// It waits for its dependents. That time does not count against the timeout.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waiting: bool,
    pub uninstall: Uninstall,
}

impl Record {
    pub fn revision(&self, number: Option<u32>) -> Option<&Revision> {
        self.revisions
            .iter()
            .find(|revision| Some(revision.number) == number)
    }

    pub fn served(&self) -> Option<&Revision> {
        self.revision(self.serving.as_ref().map(|serving| serving.revision))
    }

    pub fn next_number(&self) -> u32 {
        let numbers = self.revisions.iter().map(|revision| revision.number);
        numbers.max().unwrap_or(0).saturating_add(1)
    }

    /// The rollout that is not done yet.
    pub fn rolling(&self) -> Option<&Serving> {
        self.serving
            .as_ref()
            .filter(|serving| serving.rollout.stage != Stage::Done)
    }

    /// The revision whose objects are not all applied yet.
    pub fn applying(&self) -> Option<u32> {
        let serving = self.serving.as_ref();
        (serving.filter(|serving| serving.rollout.stage < Stage::Health)).map(|it| it.revision)
    }

    /// What a rollout that starts now is, if it is not a rollback.
    pub fn forwards(&self) -> Operation {
        if self.installed.is_some() || self.helm_release.is_some() {
            Operation::Upgrade
        } else {
            Operation::Install
        }
    }

    pub fn next_run(&mut self) -> String {
        self.runs = self.runs.wrapping_add(1);
        format!("{:.8}-{}", self.uid, self.runs)
    }

    /// The revisions beyond the last ten. One that is in use stays, in place of a newer one.
    pub fn surplus(&self) -> Vec<u32> {
        let used = [
            self.served().map(|revision| revision.number),
            self.installed,
            self.healthy,
        ];
        let unused = self
            .revisions
            .iter()
            .map(|revision| revision.number)
            .filter(|number| !used.contains(&Some(*number)));
        unused
            .take(self.revisions.len().saturating_sub(REVISIONS_KEPT))
            .collect()
    }

    /// Hands the record to a new instance of the same name. That rolls out afresh, but with the
    /// stored revision if its spec is the same, so that generated passwords survive a restore.
    pub fn pass_to(&mut self, uid: String) {
        if self.leaving.take().is_some() {
            (self.installed, self.healthy, self.helm_release) = (None, None, None);
        }
        (self.uid, self.serving, self.rejected) = (uid, None, None);
    }
}

impl Record {
    /// What a status still tells of a record that is lost, so that the next rollout is an upgrade.
    pub fn recalled(status: &InstanceStatus) -> Self {
        let number = status
            .revision
            .and_then(|number| number.try_into().ok())
            .unwrap_or(0);
        let revision = Revision {
            number,
            created: Timestamp::now(),
            bundle_name: status.installed_bundle_name.clone().unwrap_or_default(),
            digest: String::new(),
            version: status.observed_version.clone(),
            settings: Hash::of(&()),
            parts: 0,
            identity: None,
            values_secret: None,
            expires: None,
        };
        Self {
            revisions: vec![revision],
            installed: status.installed_bundle_name.as_ref().map(|_| number),
            healthy: ConditionKind::Available
                .holding(&status.conditions)
                .map(|_| number),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn revision(number: u32) -> Revision {
        Revision {
            number,
            created: Timestamp::UNIX_EPOCH,
            bundle_name: String::new(),
            digest: String::new(),
            version: None,
            settings: Hash::of(&0),
            parts: 1,
            identity: None,
            values_secret: None,
            expires: None,
        }
    }

    #[test]
    fn ten_revisions_are_kept_and_the_healthy_one_is_among_them() {
        let record = |count| Record {
            revisions: (1..=count).map(revision).collect(),
            healthy: Some(1),
            ..Record::default()
        };
        assert!(record(10).surplus().is_empty());
        assert_eq!(record(12).surplus(), [2, 3]);
    }

    #[test]
    fn an_edited_record_still_gives_new_names() {
        let mut record = Record {
            uid: "1234567é-9".into(),
            runs: u32::MAX,
            revisions: vec![revision(2), revision(1)],
            ..Record::default()
        };
        assert_eq!(record.next_run(), "1234567é-0");
        assert_eq!(record.next_number(), 3);
        record.revisions.push(revision(u32::MAX));
        assert_eq!(record.next_number(), u32::MAX);
    }
}
