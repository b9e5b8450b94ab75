//! The steps that a reconcile of an instance can take.

use kitbag_plan::{Hash, Operation};

/// The revision that a new rollout is to install.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A revision that is stored already, by its number.
    Stored(u32, Operation),
    /// A new render, with the hash of its settings.
    Render(Hash),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Removes the finalizer and leaves the objects running, because the CRD is being deleted.
    Release,
    /// Makes a new record from the status and from the objects' owner labels.
    RebuildRecord,
    ReportLostRecord,
    /// Makes the record this shard's.
    ClaimRecord,
    AddFinalizer,
    /// Compares the spec with the record, and so finds the target or the reason to have none.
    NoteSpec,
    /// Asks whether a hook of the active rollout still runs.
    AwaitHook,
    /// Renders or loads the target, and checks it against the cluster. This writes nothing.
    Prepare(Target),
    /// Stores the prepared revision, and makes its rollout the active one.
    Start(Target),
    /// Writes the status before the work that may take long.
    AnnounceStart,
    /// Moves the active rollout on, or repairs drift once it is done. If the instance may not
    /// write, this only reads the objects' health.
    Advance,
    /// Repairs what is left of the last healthy revision beside a failed rollout.
    RepairPrevious(u32),
    /// Hides an adopted release from Helm.
    RetireHelmRelease,
    /// Finds out how the instance was deleted, and whether dependents hold the uninstall back.
    NoteDeletion,
    /// Runs the delete hooks, and deletes or releases the objects.
    Uninstall,
    /// Deletes the record and the revisions, and then lets the instance go.
    RemoveFinalizer,
    WriteStatus,
}
