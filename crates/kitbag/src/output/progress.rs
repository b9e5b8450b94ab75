//! Shows the progress of transfers and rollouts on stderr.

use std::collections::HashSet;
use std::io;
use std::time::Duration;

use console::{Term, truncate_str};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use kitbag_api::BundleInstance;
use kitbag_source::{Progress, Transferred};

use super::instance::{headline, object_id, object_tree};
use super::stderr;
use super::style::{Style, Tone, is_ansi_terminal};
use crate::summary;

const REDRAWS_PER_SECOND: u8 = 20;
/// The redrawn tree lists at most this many objects, so that it fits a small window.
const TREE_OBJECTS: usize = 12;

/// Starts a display that is redrawn in place, and erased when it is dropped.
fn redrawn(terminal: Term, template: &str) -> ProgressBar {
    let target = ProgressDrawTarget::term_like_with_hz(Box::new(terminal), REDRAWS_PER_SECOND);
    let style = ProgressStyle::with_template(template).expect("the template is a valid literal");
    ProgressBar::with_draw_target(None, target).with_style(style.progress_chars("█░"))
}

/// Draws a bar during each pull and push, if stderr is a terminal.
pub fn transfers() -> Progress {
    if !is_ansi_terminal(&io::stderr()) {
        return Progress::default();
    }
    Progress::new(transfer_bar(Term::buffered_stderr()))
}

fn transfer_bar(terminal: Term) -> impl FnMut(Transferred) {
    let start = move || redrawn(terminal.clone(), "{bar:30} {pos} of {len} KiB");
    let mut bar = None;
    move |Transferred { done, total }| match total {
        0 => bar = None,
        _ => bar.get_or_insert_with(&start).update(|state| {
            state.set_len(total.div_ceil(1024));
            state.set_pos(done.div_ceil(1024));
        }),
    }
}

/// Redraws a tree of objects on a terminal. Elsewhere, it prints a line for each change.
#[derive(Default)]
pub struct RolloutProgress {
    tree: Option<ProgressBar>,
    last_lines: HashSet<String>,
    warned: HashSet<String>,
}

impl RolloutProgress {
    /// Prints the warnings that have not been printed yet. An uninstall prints none.
    pub fn warn(&mut self, instance: &BundleInstance) {
        for warning in summary::warnings(instance) {
            if instance.metadata.deletion_timestamp.is_none() && self.warned.insert(warning.clone())
            {
                // Erase the tree, so that the next one is drawn below the warning.
                self.tree = None;
                stderr::warning(warning);
            }
        }
    }

    pub fn show(&mut self, instance: &BundleInstance, elapsed: Duration) {
        if !is_ansi_terminal(&io::stderr()) {
            return self.print_changes(instance);
        }
        let (terminal, style) = (Term::buffered_stderr(), Style::of(&io::stderr()));
        let footer = format!("{}s  {}", elapsed.as_secs(), summary::message(instance));
        let text = headline(instance, style)
            + &object_tree(instance, TREE_OBJECTS, style)
            + &style.line(Tone::Faint, &footer);
        // Long lines are cut, because wrapping them could push the footer out of the window.
        let width = terminal.size().1.into();
        let lines = Vec::from_iter(text.lines().map(|line| truncate_str(line, width, "")));
        let tree = self.tree.get_or_insert_with(|| redrawn(terminal, "{msg}"));
        tree.set_message(lines.join("\n"));
    }

    fn print_changes(&mut self, instance: &BundleInstance) {
        let objects = summary::current_status(instance).map_or(&[][..], |status| &status.objects);
        let lines = objects.iter().filter_map(|object| {
            let (id, health) = (object_id(object), object.health.as_ref()?);
            let line = format!("{id}: {health} {}", object.message);
            Some(line.trim_end().to_owned())
        });
        let lines: Vec<_> = lines.chain([summary::message(instance)]).collect();
        for line in lines.iter().filter(|line| !self.last_lines.contains(*line)) {
            stderr::print(|style| style.line(Tone::Plain, line));
        }
        self.last_lines = lines.into_iter().collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_fills_with_the_bytes_and_is_erased_at_the_end() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let terminal = Term::read_write_pair(file.reopen().unwrap(), file.reopen().unwrap());
        let drawn = || std::fs::read_to_string(file.path()).unwrap();
        let mut report = transfer_bar(terminal);
        report(Transferred {
            done: 1024,
            total: 3072,
        });
        assert_eq!(
            drawn().trim_end(),
            "██████████░░░░░░░░░░░░░░░░░░░░ 1 of 3 KiB"
        );
        report(Transferred::default());
        assert!(drawn().ends_with("\r\x1b[2K"), "{:?}", drawn());
    }
}
