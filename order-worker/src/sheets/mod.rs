//! Reads the files that people keep: a sheet of sales, and a list of buyers.

mod buyers;
mod columns;
mod grid;
mod numbers;
mod sales;
#[cfg(test)]
mod tests;
mod times;
mod workbook;

use std::fmt::Display;

pub use self::buyers::read_buyers;
pub use self::sales::{SheetSales, read_sales};

const MAX_SHOWN_PROBLEMS: usize = 20;

/// How to read the file itself.
#[derive(Clone, Default, clap::Args)]
pub struct FileOptions {
    /// The encoding of a text file that is not UTF-8, like gbk or windows-1252
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// The worksheet, where several would fit
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
}

/// What settles a value that could be read in two ways.
#[derive(Clone, Default, clap::Args)]
pub struct ValueOptions {
    /// The zone of times without an offset, like Asia/Shanghai or +08:00
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub timezone: Option<times::Zone>,
    /// How to read a date like 01/02/2027
    #[arg(long)]
    pub date_order: Option<times::DateOrder>,
    /// How to read a number like 1.000 or 1,000
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    pub decimal_mark: Option<String>,
    /// The currency of rows that name none
    #[arg(long, value_name = "CODE")]
    pub currency: Option<String>,
}

/// Everything that is wrong with a file, so that one pass is enough to mend it.
#[derive(Default)]
pub struct Problems(Vec<String>);

impl Problems {
    pub fn add(&mut self, place: impl Display, problem: impl Display) {
        self.0.push(format!("{place}: {problem}"));
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        let more = self.0.len().saturating_sub(MAX_SHOWN_PROBLEMS);
        self.0.truncate(MAX_SHOWN_PROBLEMS);
        self.0.extend((more > 0).then(|| format!("and {more} more")));
        anyhow::ensure!(self.0.is_empty(), "nothing was changed, because of:\n  {}", self.0.join("\n  "));
        Ok(())
    }
}
