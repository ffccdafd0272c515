//! Talking to the person at the terminal, or to their script.

use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use common::domain::check_text;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde_json::Value;

pub struct Terminal {
    pub json: bool,
    pub operator: String,
}

/// For commands that change many things.
#[derive(Clone, Copy, clap::Args)]
pub struct Consent {
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

impl Consent {
    /// Returns false for a dry run.
    pub fn given(self, question: &str) -> Result<bool> {
        if self.dry_run || self.yes {
            return Ok(!self.dry_run);
        }
        ensure!(std::io::stdin().is_terminal(), "{question} Pass --yes to go on, or --dry-run to look");
        eprint!("{question} [y/N] ");
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        if !["y", "yes"].contains(&&*answer.trim().to_lowercase()) {
            bail!("nothing was changed");
        }
        Ok(true)
    }
}

/// A reader that has seen enough, like `head`, is no error.
pub fn print(text: &str) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{text}")
        .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

impl Terminal {
    pub fn new(json: bool, operator: Option<String>) -> Result<Self> {
        let user = || {
            ["SUDO_USER", "USER", "LOGNAME"]
                .into_iter()
                .find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()))
        };
        let operator = operator.or_else(user).unwrap_or_else(|| "unknown".into());
        check_text("--operator", &operator, 64)?;
        Ok(Self { json, operator })
    }

    /// Prints the value as JSON, or else the text.
    pub fn show(&self, value: &impl Serialize, text: impl AsRef<str>) -> Result<()> {
        Ok(if self.json { print(&serde_json::to_string(value)?) } else { print(text.as_ref()) }?)
    }

    /// One line for each field that has a value.
    pub fn show_fields(&self, value: &impl Serialize) -> Result<()> {
        let fields = serde_json::to_value(value)?;
        let filled = fields
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null() && **value != Value::Array(vec![]));
        self.show(value, align(filled.map(|(name, value)| vec![name.clone(), cell(value)]).collect()))
    }

    /// A table of these columns of the value's `data`.
    pub fn show_table(&self, list: &impl Serialize, columns: &str) -> Result<()> {
        let value = serde_json::to_value(list)?;
        let mut text = table(&value["data"], columns);
        text.extend(value["next"].as_str().map(|next| format!("\nThere is more: --after {next}")));
        self.show(list, text)
    }
}

pub fn table(rows: &Value, columns: &str) -> String {
    let columns = columns.split(' ');
    let rows =
        rows.as_array().into_iter().flatten().map(|row| columns.clone().map(|column| cell(&row[column])).collect());
    align([columns.clone().map(str::to_uppercase).collect()].into_iter().chain(rows).collect())
}

/// Users' text must not steer the terminal.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

fn align(rows: Vec<Vec<String>>) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let pad = |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width - cell.chars().count() + 2);
    rows.iter()
        .map(|row| row.iter().zip(&widths).map(pad).collect::<String>().trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Draws a bar on standard error, if that is a terminal, and returns the way to move it.
pub fn progress(expected: u64) -> impl Fn(u64) {
    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} {eta}").expect("the template is valid");
    let bar = ProgressBar::new(expected).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(250));
    move |done| {
        bar.set_length(expected.max(done));
        bar.set_position(done);
    }
}
