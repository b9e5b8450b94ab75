//! Colour, tables and lines that are redrawn. All text passes through [`Style::paint`], which
//! spells control characters out.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use crate::output::log::printable;
use kitbag_source::Transferred;
use kitbag_yaml::printable_json;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(
        short = 'o',
        long = "output",
        value_name = "FORMAT",
        default_value = "text"
    )]
    format: Format,
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    /// Prints a command's result in the chosen form.
    pub fn print(
        &self,
        json: &impl serde::Serialize,
        text: impl FnOnce(Style) -> String,
    ) -> Result<()> {
        match self.format {
            Format::Text => print(text(Style::of(&io::stdout())).as_bytes()),
            Format::Json => print(to_json(json)?.as_bytes()),
        }
    }
}

fn to_json(value: &impl serde::Serialize) -> Result<String> {
    Ok(printable_json(&serde_json::to_string_pretty(value)?) + "\n")
}

/// A reader that has left changes neither what a command does nor its exit status.
pub fn print(text: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("print the result"),
    }
}

/// To stderr. If that is gone, there is nowhere to say so.
pub fn tell(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
}

/// Whether the stream is a terminal that understands escape sequences.
pub fn is_screen(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// By its code in a terminal's escape sequence.
#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain = 0,
    Strong = 1,
    Faint = 2,
    Bad = 31,
    Good = 32,
    Busy = 33,
    Note = 36,
}

pub type Cell = (Tone, String);

#[derive(Clone, Copy)]
pub struct Style {
    pub coloured: bool,
}

impl Style {
    pub fn of(stream: &impl IsTerminal) -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self {
            coloured: is_screen(stream) && !refused,
        }
    }

    pub fn paint(self, tone: Tone, text: &str) -> String {
        let text = printable(text);
        if self.coloured && tone != Tone::Plain && !text.is_empty() {
            format!("\x1b[{}m{text}\x1b[0m", tone as u8)
        } else {
            text
        }
    }

    pub fn line(self, tone: Tone, text: &str) -> String {
        self.paint(tone, text) + "\n"
    }

    /// Aligned columns, under `headings` if there are any.
    pub fn table(self, headings: &[&str], mut rows: Vec<Vec<Cell>>) -> String {
        if !headings.is_empty() {
            rows.insert(
                0,
                headings
                    .iter()
                    .map(|&text| (Tone::Strong, text.into()))
                    .collect(),
            );
        }
        let width = |(_, text): &Cell| printable(text).chars().count();
        let columns = 0..rows.iter().map(Vec::len).max().unwrap_or(0);
        let widths: Vec<_> = columns
            .map(|column| {
                rows.iter()
                    .filter_map(|row| row.get(column))
                    .map(width)
                    .max()
                    .unwrap_or(0)
            })
            .collect();
        let line = |row: &Vec<Cell>| {
            let cells = row.iter().zip(&widths).filter(|(_, widest)| **widest > 0);
            let padded = cells.map(|(cell, widest)| {
                self.paint(cell.0, &cell.1) + &" ".repeat(widest - width(cell) + 2)
            });
            padded.collect::<String>().trim_end().to_owned() + "\n"
        };
        rows.iter().map(line).collect()
    }
}

/// Lines at the foot of stderr that are replaced by the next, and erased at the end.
#[derive(Default)]
pub struct Redrawn {
    height: usize,
}

impl Redrawn {
    /// Long lines are cut, since one that wrapped would upset the count.
    pub fn draw(&mut self, lines: &str) {
        let up = "\x1b[A".repeat(std::mem::replace(&mut self.height, lines.lines().count()));
        tell(&format!("{up}\r\x1b[J\x1b[?7l{lines}\x1b[?7h"));
    }
}

impl Drop for Redrawn {
    fn drop(&mut self) {
        if self.height > 0 {
            self.draw("");
        }
    }
}

/// Draws the bar of a pull or push, and erases it when that ends.
pub fn draw_transfer(progress: Transferred) {
    static SHOWN: Mutex<Option<(Instant, Redrawn)>> = Mutex::new(None);
    let mut shown = SHOWN.lock();
    if progress.total == 0 {
        *shown = None;
    } else if shown
        .as_ref()
        .is_none_or(|(at, _)| at.elapsed() > Duration::from_millis(50))
    {
        let mut lines = shown.take().map(|(_, lines)| lines).unwrap_or_default();
        lines.draw(&bar(progress));
        *shown = Some((Instant::now(), lines));
    }
}

fn bar(Transferred { done, total }: Transferred) -> String {
    const WIDTH: usize = 30;
    let full = (done as f64 / total as f64 * WIDTH as f64) as usize;
    let (done, total) = (done.div_ceil(1024), total.div_ceil(1024));
    format!(
        "{}{} {done} of {total} KiB\n",
        "█".repeat(full),
        "░".repeat(WIDTH - full)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_lines_up_whatever_its_cells_hold() {
        let row = |a: &str, b: &str| vec![(Tone::Bad, a.into()), (Tone::Plain, b.into())];
        let table = Style { coloured: true }.table(&[], vec![row("é", "1"), row("\x1b[2J", "")]);
        assert_eq!(
            table,
            "\x1b[31mé\x1b[0m          1\n\x1b[31m\\u{1b}[2J\x1b[0m\n"
        );
    }

    #[test]
    fn json_holds_no_control_character() {
        assert_eq!(
            to_json(&"\x1b\x7f\u{9b}").unwrap(),
            "\"\\u001b\\u007f\\u009b\"\n"
        );
    }

    #[test]
    fn the_bar_fills_with_the_bytes() {
        let drawn = bar(Transferred {
            done: 1024,
            total: 3072,
        });
        assert_eq!(drawn, "██████████░░░░░░░░░░░░░░░░░░░░ 1 of 3 KiB\n");
    }
}
