//! `spec.follow`: which version of the source to install.
//!
//! A task of its own looks at the source, so that a server that hangs delays no reconcile. The
//! choice lives in the status, and moves only on a good answer. While the range still allows the
//! present version, `retreat.rs` says whether a lower one will do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::task::JoinSet;

use super::reconcile::{Hold, Reconcile, Shared};
use kitbag_api::{ConditionKind, Follow, Followed, Reason, Source};
use kitbag_plan::Hash;
use kitbag_source::Range;
use kitbag_types::Digest;

/// After a look that failed, the next comes in half the time that it has been failing, between
/// this and the interval.
const SOONEST_RETRY: Duration = Duration::from_secs(1);

const LOOK_FAILURES: [Reason; 3] = [
    Reason::ResolveFailed,
    Reason::NoMatchingVersion,
    Reason::VersionMissing,
];

type Answer = Result<Followed, Hold>;

/// How following stands.
pub struct Following {
    /// It may be of an earlier source, which the instance then still has.
    pub choice: Option<Followed>,
    /// Why the last look has not given the choice.
    pub trouble: Option<Hold>,
}

pub fn describe(choice: &Followed) -> String {
    match &choice.version {
        Some(version) if *version != choice.revision => format!("{version} ({})", choice.revision),
        _ => choice.revision.clone(),
    }
}

/// What is asked of a source at each look.
#[derive(Clone)]
struct Question {
    source: Source,
    /// With its text.
    range: Option<(Range, String)>,
    interval: Duration,
}

impl Question {
    fn new(source: Source, follow: &Follow) -> Result<Self, Hold> {
        let parse = |text: &String| match text.parse::<Range>() {
            Ok(range) if source.helm.is_some() => Ok((range.for_charts(), text.clone())),
            Ok(range) => Ok((range, text.clone())),
            Err(error) => Err(invalid(format_args!("follow.semver: {error}"))),
        };
        let range = follow.semver.as_ref().map(parse).transpose()?;
        Ok(Self {
            source: match range {
                Some(_) => at_version(source, None),
                None => source,
            },
            range,
            interval: follow.interval(),
        })
    }

    fn source_hash(&self) -> String {
        let json = json!([self.source, self.range.is_some()]).to_string();
        Digest::of(json.as_bytes()).hex()[..16].to_owned()
    }

    /// Whether a choice could have been an answer to this.
    fn admits(&self, choice: &Followed) -> bool {
        let version = choice.version.as_deref().unwrap_or_default();
        choice.source_hash == self.source_hash() && self.allows(version)
    }

    fn allows(&self, version: &str) -> bool {
        (self.range.as_ref()).is_none_or(|(range, _)| range.allows(version))
    }

    fn source_of(&self, choice: &Followed) -> Source {
        let source = self.source.clone();
        match self.range {
            Some(_) => at_version(source, choice.version.as_deref()),
            None => source,
        }
    }

    async fn ask(&self, shared: &Shared) -> Answer {
        let _turn = shared.looks.acquire().await;
        let registries = &shared.context.provisioners.registries;
        let failed = |error| Hold::new(Reason::ResolveFailed, error);
        let (mut source, mut version) = (self.source.clone(), None);
        if let Some((range, text)) = &self.range {
            let all = registries.versions(&source).await.map_err(failed)?;
            let newest = range.newest(all.iter().map(String::as_str));
            let newest = newest.ok_or_else(|| {
                let message = match all.len() {
                    0 => format!("{source} lists no versions"),
                    count => format!("{source} lists {count} versions, and none is in {text:?}"),
                };
                Hold::new(Reason::NoMatchingVersion, message)
            })?;
            (source, version) = (at_version(source, Some(newest)), Some(newest.to_owned()));
        }
        let revision = match (&source.helm, &version) {
            // A chart's revision is its version, which spares a second download of the index.
            (Some(_), Some(version)) => Some(version.clone()),
            _ => registries.resolve(&source).await.map_err(failed)?,
        };
        let revision = revision.ok_or_else(|| invalid("follow needs a source that can change"))?;
        Ok(Followed {
            version: version.or_else(|| source.helm.as_ref().map(|_| revision.clone())),
            source_hash: self.source_hash(),
            revision,
        })
    }
}

fn invalid(message: impl ToString) -> Hold {
    Hold::new(Reason::InvalidSpec, message)
}

/// The same source with another tag or chart version, or with none.
fn at_version(mut source: Source, version: Option<&str>) -> Source {
    if let Some(image) = &mut source.image {
        let (name, _) = split_tag(&image.reference);
        image.reference = version.map_or_else(|| name.into(), |tag| format!("{name}:{tag}"));
    }
    if let Some(git) = &mut source.git {
        git.reference = Default::default();
        git.reference.tag = version.map(Into::into);
    }
    if let Some(helm) = &mut source.helm {
        helm.version = version.map(Into::into);
    }
    source
}

/// An image's repository and tag.
pub fn split_tag(reference: &str) -> (&str, Option<&str>) {
    let name = reference.split('@').next().unwrap_or_default();
    // A colon before the last slash is a port's.
    let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    tagged.map_or((name, None), |(name, tag)| (name, Some(tag)))
}

/// Looks at one source for as long as it is kept, and wakes the deployment at each new answer.
pub struct Poller {
    question: Hash,
    answer: Arc<Mutex<Option<Answer>>>,
    /// Ends the task when it is dropped.
    _task: JoinSet<()>,
}

impl Poller {
    fn start(shared: Arc<Shared>, name: String, question: Question, key: Hash) -> Self {
        let answer = Arc::<Mutex<Option<Answer>>>::default();
        let last = answer.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut good_at = Instant::now();
            loop {
                let answer = Box::pin(question.ask(&shared)).await;
                let pause = if answer.is_ok() {
                    good_at = Instant::now() + question.interval;
                    question.interval
                } else {
                    let pause = (good_at.elapsed() / 2).max(SOONEST_RETRY);
                    pause.min(question.interval)
                };
                if last.lock().replace(answer.clone()) != Some(answer) {
                    shared.queue.push(&name);
                }
                tokio::time::sleep(pause).await;
            }
        });
        Self {
            question: key,
            answer,
            _task: task,
        }
    }
}

impl Reconcile<'_> {
    /// The source to keep a Bundle for. It also sets `following`, whose choice has the revision.
    pub(super) fn choose_source(&mut self) -> Result<Source, Hold> {
        let deployment = self.deployment.clone();
        let (spec, poller) = (&deployment.spec, self.memory.poller.take());
        let source = match spec.unsupported() {
            Some(refusal) => Err(invalid(refusal)),
            None => Source::deserialize(spec.source.as_ref().unwrap_or_default())
                .map_err(|error| invalid(format_args!("source: {error}"))),
        };
        let Some(follow) = &spec.follow else {
            return source;
        };
        let stored = self.status().followed;
        let question = source.and_then(|source| Question::new(source, follow));
        let (choice, answer) = match &question {
            Ok(question) => {
                let present = stored.clone().filter(|choice| question.admits(choice));
                let answer = self.last_answer(question, poller, present.as_ref());
                (answer.clone().ok().or(present), answer)
            }
            Err(hold) => (None, Err(hold.clone())),
        };
        let following = self.following.insert(Following {
            choice: choice.clone().or(stored),
            trouble: answer.err(),
        });
        match (choice, following.trouble.as_ref()) {
            // New config may be meant for the version that is about to be found.
            (_, Some(wait)) if wait.reason == Reason::Resolving => Err(wait.clone()),
            (Some(choice), _) => Ok(question?.source_of(&choice)),
            (None, trouble) => Err(trouble.cloned().unwrap_or_else(resolving)),
        }
    }

    /// Keeps a poller at work on the question. After a restart, and until its first answer, the one
    /// in the status stands.
    fn last_answer(
        &mut self,
        question: &Question,
        poller: Option<Poller>,
        present: Option<&Followed>,
    ) -> Answer {
        let spec = &self.deployment.spec;
        if present.is_some() && spec.instance.get("suspend") == Some(&json!(true)) {
            return Err(Hold::new(Reason::Suspended, "it is suspended"));
        }
        let key = Hash::of(&(&question.source, &spec.follow));
        let poller = poller.filter(|poller| poller.question == key);
        let poller = self.memory.poller.insert(poller.unwrap_or_else(|| {
            let (shared, name) = (self.shared.clone(), self.name.clone());
            Poller::start(shared, name, question.clone(), key)
        }));
        let answer = poller.answer.lock().clone();
        if let Some(answer) = answer {
            let found = answer?;
            let old = present.and_then(|present| present.version.as_deref());
            if let Some((old, new)) = old.zip(found.version.as_deref()) {
                self.retreat().check(old, new, |it| question.allows(it))?;
            }
            return Ok(found);
        }
        let (status, generation) = (self.status(), self.deployment.metadata.generation);
        let said = ConditionKind::Resolved.find(&status.conditions);
        let said = said.filter(|said| said.observed_generation == generation);
        let standing = said.and_then(
            |said| match LOOK_FAILURES.iter().find(|it| it.is_of(said)) {
                Some(&reason) => Some(Err(Hold::new(reason, &said.message))),
                None => present.filter(|_| said.status == "True").cloned().map(Ok),
            },
        );
        standing.unwrap_or_else(|| Err(resolving()))
    }
}

fn resolving() -> Hold {
    Hold::new(Reason::Resolving, "looking for the version to install")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_takes_the_place_of_an_images_tag_and_digest() {
        for (written, expected) in [
            ("r.test/shop", "r.test/shop:2.0.0"),
            ("r.test:5000/shop", "r.test:5000/shop:2.0.0"),
            (
                "oci://r.test:5000/a/shop:1",
                "oci://r.test:5000/a/shop:2.0.0",
            ),
            ("shop:1@sha256:0a", "shop:2.0.0"),
        ] {
            let source = json!({"type": "image", "image": {"ref": written}});
            let source = at_version(Source::deserialize(source).unwrap(), Some("2.0.0"));
            assert_eq!(source.to_string(), expected);
        }
    }
}
