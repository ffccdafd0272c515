//! The results, and their report in Markdown and JSON.

use std::fmt::Write;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::measures::Bound::{AtLeast, AtMost};
use super::measures::{BASELINE_4, BEST_BASELINE, DOORBUSTER, MEASURES, PEAK, TARGETS, UP_TO_CAPACITY};

/// From best to worst; a design gets its worst.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize)]
pub enum Verdict {
    #[serde(rename = "right")]
    Right,
    #[serde(rename = "MySQL's stock is wrong")]
    StockWrong,
    #[serde(rename = "undersells")]
    Undersold,
    #[serde(rename = "oversells with two instances")]
    OversoldWithTwo,
    #[serde(rename = "oversells")]
    Oversold,
}

impl Verdict {
    pub fn of(orders: u64, stock: u64, left: i64) -> Self {
        match orders.cmp(&stock) {
            std::cmp::Ordering::Greater => Self::Oversold,
            std::cmp::Ordering::Less => Self::Undersold,
            std::cmp::Ordering::Equal if left != 0 => Self::StockWrong,
            std::cmp::Ordering::Equal => Self::Right,
        }
    }

    pub fn text(self) -> String {
        json!(self).as_str().unwrap().into()
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
    }

    /// The median, and half the range as a share of it.
    fn text(&self) -> String {
        let range = self.0.iter().copied().fold(f64::MIN, f64::max) - self.0.iter().copied().fold(f64::MAX, f64::min);
        let spread =
            if self.0.len() > 1 { format!(" ±{:.0}%", range / 2.0 / self.median() * 100.0) } else { String::new() };
        figure(self.median()) + &spread
    }
}

#[derive(Serialize)]
pub struct DesignResult {
    pub title: &'static str,
    /// Accepted/s, stored/s, p50 and p99 in ms, and µs of CPU for an order.
    pub figures: [Samples; 5],
    pub verdict: Verdict,
}

#[derive(Default)]
pub struct Results {
    measures: std::collections::BTreeMap<&'static str, Samples>,
    pub designs: Vec<DesignResult>,
}

impl Results {
    pub fn add(&mut self, measure: &'static str, value: f64) {
        eprintln!("  {measure}: {}", figure(value));
        self.measures.entry(measure).or_default().0.push(value);
    }

    pub fn add_design(&mut self, title: &'static str, figures: [f64; 5], verdict: Verdict) {
        eprintln!("  {title}: {}, {}", figures.map(figure).join(" | "), verdict.text());
        if self.designs.iter().all(|design| design.title != title) {
            self.designs.push(DesignResult { title, figures: Default::default(), verdict });
        }
        let design = self.designs.iter_mut().find(|design| design.title == title).unwrap();
        design.figures.iter_mut().zip(figures).for_each(|(samples, value)| samples.0.push(value));
        design.verdict = if verdict > design.verdict { verdict } else { design.verdict };
    }

    fn get(&self, measure: &str) -> Option<&Samples> {
        let baselines = || self.designs.iter().filter(|design| design.title != DOORBUSTER);
        let right = baselines().filter(|design| design.verdict == Verdict::Right).map(|design| &design.figures[1]);
        let by_median = |a: &&Samples, b: &&Samples| a.median().total_cmp(&b.median());
        match measure {
            BASELINE_4 => baselines().find(|design| design.title.starts_with("4.")).map(|design| &design.figures[1]),
            BEST_BASELINE => right.filter(|_| baselines().count() > 1).max_by(by_median),
            PEAK => UP_TO_CAPACITY.iter().filter_map(|measure| self.measures.get(measure)).max_by(by_median),
            _ => self.measures.get(measure),
        }
    }
}

/// Three significant digits, with thousands separated.
pub fn figure(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    if rounded >= 1000.0 {
        format!("{},{:03}", figure((rounded / 1000.0).floor()), rounded as u64 % 1000)
    } else {
        rounded.to_string()
    }
}

pub fn write(results: &Results, dir: &Path) -> anyhow::Result<String> {
    let mut text = String::from("| Design | Accepted/s | Stored/s | p50, ms | p99, ms | CPU/order, µs | Audit |\n");
    text += "| --- | ---: | ---: | ---: | ---: | ---: | --- |\n";
    for DesignResult { title, figures, verdict } in &results.designs {
        writeln!(text, "| {title} | {} | {} |", figures.each_ref().map(Samples::text).join(" | "), verdict.text())?;
    }
    text += "\n| Measure | Median | Compared with | Ratio | Target | Met |\n| --- | ---: | --- | ---: | ---: | --- |\n";
    let mut targets = Vec::new();
    for (measure, samples) in MEASURES.iter().filter_map(|measure| Some((measure, results.get(measure)?))) {
        let (mut row_head, before) = (format!("| {measure} | {} |", samples.text()), targets.len());
        for (_, other, bound) in TARGETS.iter().filter(|target| target.0 == *measure) {
            let Some(divisor) = other.map_or(Some(1.0), |other| results.get(other).map(Samples::median)) else {
                continue;
            };
            let ratio = samples.median() / divisor;
            let (target, met) = match bound {
                AtLeast(bound) => (format!("≥ {bound}"), ratio >= *bound),
                AtMost(bound) => (format!("≤ {bound}"), ratio <= *bound),
            };
            let shown = other.map_or(" |".into(), |other| format!("{other} | {}", figure(ratio)));
            writeln!(
                text,
                "{} {shown} | {target} | {} |",
                std::mem::replace(&mut row_head, "| | |".into()),
                if met { "yes" } else { "**no**" }
            )?;
            targets.push(
                json!({"measure": measure, "compared_with": other, "ratio": ratio, "target": target, "met": met}),
            );
        }
        if targets.len() == before {
            writeln!(text, "{row_head} | | | |")?;
        }
    }

    let (cores, figures) =
        (std::thread::available_parallelism()?, ["accepted/s", "stored/s", "p50 ms", "p99 ms", "CPU µs/order"]);
    let all = json!({"cores": cores, "measures": results.measures, "figures": figures, "designs": results.designs, "targets": targets});
    std::fs::create_dir_all(dir)?;
    std::fs::write(dir.join("report.md"), &text)?;
    std::fs::write(dir.join("results.json"), format!("{all:#}\n"))?;
    std::fs::write(dir.join("chart.svg"), super::chart::stored_per_second(&results.designs))?;
    Ok(text)
}
