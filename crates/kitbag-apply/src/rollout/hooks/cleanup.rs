//! Deletes the objects of an event's hooks after the last one has ended, as their policies ask.
//!
//! The object of an earlier run is deleted in `run.rs`, just before its successor is created.

use kitbag_plan::{Desired, Entry, HookRun, Plan};

use crate::engine::{Engine, Outcome, Pass};

impl Engine<'_> {
    pub(super) async fn clean_up_hooks(
        &self,
        plan: &Plan,
        hooks: &[&Desired],
        run: &HookRun,
        pass: &mut Pass<'_>,
    ) -> Outcome {
        let mut finished = Vec::new();
        for (index, object) in hooks.iter().enumerate() {
            // The hooks before `run.done` have succeeded, and the one at that index has failed.
            let is_due = object.hook.as_ref().is_some_and(|hook| {
                (index < run.done && hook.delete_on_success)
                    || (index == run.done && hook.delete_on_failure)
            });
            finished.extend((is_due && !is_permanent(plan, object)).then(|| object.id()));
        }
        let is_finished = |entry: &Entry| finished.contains(&&entry.address.id);
        self.remove(is_finished, pass).await
    }
}

/// Whether a hook's object is applied in place and stays, whatever its deletion policy says.
pub(super) fn is_permanent(plan: &Plan, hook: &Desired) -> bool {
    let stays = hook.keep || hook.create_only || plan.manages(hook.id());
    hook.id().may_hold_data() || (stays && !hook.id().is_job_or_pod())
}
