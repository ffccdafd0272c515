use anyhow::Result;
use common::domain::Time;

use super::terminal::{Consent, Terminal, progress};
use crate::ops::replay::{self, Replayed};
use crate::stores::Stores;

#[derive(clap::Args)]
pub struct Arguments {
    /// Start here, or earlier where MySQL lacks more [default: the topic's beginning]
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(Arguments { from, consent }: Arguments, stores: &Stores, terminal: &Terminal) -> Result<()> {
    let plan = replay::plan(stores, from).await?;
    let (records, gone) = (plan.totals.records, plan.totals.gone);
    // Reading again changes nothing that is stored. Only giving up on lost records needs consent.
    let consent = Consent { yes: consent.yes || gone == 0, ..consent };
    let totals = match consent
        .given(&format!("MySQL lacks {gone} records that the topic no longer has. Go on without them?"))?
    {
        true => replay::run(stores, plan, &terminal.operator, progress(records as u64)).await?,
        false => plan.totals,
    };
    let Replayed { stored, dead_letters, dry_run, .. } = totals;
    let mut text = match dry_run {
        true => format!("Would read {records} records"),
        false => format!(
            "Read {records} records, stored {stored} orders that MySQL lacked, and kept {dead_letters} dead letters"
        ),
    };
    text.extend((gone > 0).then(|| format!("\n{gone} records are in neither MySQL nor the topic")));
    terminal.show(&totals, text)
}
