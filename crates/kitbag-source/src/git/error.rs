//! The errors that are specific to git. A server's text is cut short, and no key is ever quoted.

use gix_hash::ObjectId;
use kitbag_types::Size;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a valid name of a branch or tag")]
    RefName(String),
    #[error("the commit {0:?} is not given in full, as 40 hexadecimal digits")]
    CommitId(String),
    #[error("not found: the repository has no {0}")]
    NoRef(String),
    #[error("not found: the commit {0} has no directory {1:?}")]
    NoDirectory(ObjectId, String),
    #[error(
        "the server's answer is not git's smart HTTP protocol: is this the URL to clone from, \
         with no login page in front of it?"
    )]
    NotGit,
    #[error("the repository's object format is {0}, and only sha1 is supported")]
    ObjectFormat(String),
    #[error("the server answered: {0}")]
    Refused(String),
    #[error("the server's answer is not understood: {0}")]
    Protocol(String),
    #[error("the server's answer is longer than the limit of {0}")]
    LongAnswer(Size),
    #[error("the objects that the server sent are damaged: {0}")]
    Damaged(String),
    #[error(
        "the objects that the server sends are larger than the limit of {0} (--max-bundle-size)"
    )]
    LargePack(Size),
    #[error(
        "the server sends the commit {0} only with the whole history, which is larger than the \
         limit of {1} (--max-bundle-size): tag the commit, or set \
         uploadpack.allowReachableSHA1InWant on the server"
    )]
    LargeHistory(ObjectId, Size),
    #[error("the folders and names in the directory are more than the limit (--max-bundle-files)")]
    LargeTree,
    #[error("the object {0} is a {1}, not a commit")]
    NotCommit(ObjectId, gix_object::Kind),
    #[error("{0:?} is a {1}, not a directory")]
    NotDirectory(String, &'static str),
    #[error(
        "{0:?} is a submodule, and submodules are not fetched: name its own repository, or a \
         directory without it"
    )]
    Submodule(String),
    #[error(
        "{name} is not among the known hosts{remark}: check the output of `{scan}`, and add it to \
         the auth Secret as ssh-knownhosts (on the command line, --known-hosts)"
    )]
    UnknownHost {
        name: String,
        remark: String,
        scan: String,
    },
    #[error(
        "the host key of {name} is not one that the known hosts list for it: it is {key}. \
         Either the key was changed, or this is another server"
    )]
    HostKey { name: String, key: String },
}
