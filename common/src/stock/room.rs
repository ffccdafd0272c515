//! Tickets for the waiting room.

use std::collections::HashMap;

use super::reserve::unreadable;
use super::{LiveSale, Shelf, Stock, StockResult, script};
use crate::domain::BuyerId;

pub struct Visits {
    pub sale: LiveSale,
    /// Tickets from this one on were given out by this call.
    pub first_new: u32,
    pub tickets: Vec<Option<u32>>,
}

impl Stock {
    /// Looks up each buyer's ticket. Those who want to join and have none get the next one.
    pub async fn visit_room(&self, shelf: Shelf, visits: &[(BuyerId, bool)]) -> StockResult<Visits> {
        let arguments = |command: &mut redis::Cmd| {
            command.arg(visits.iter().map(|(_, join)| if *join { 'j' } else { 'p' }).collect::<String>());
            for (buyer, _) in visits {
                command.arg(buyer.as_bytes());
            }
        };
        let (now, fields, first_new, tickets): (u64, HashMap<String, String>, u32, Vec<u8>) =
            self.run(&script::ROOM, shelf, arguments).await?;
        let tickets = tickets.as_chunks().0.iter().map(|bytes| u32::from_be_bytes(*bytes).checked_sub(1)).collect();
        Ok(Visits { sale: LiveSale::decode(now, &fields, &[]).ok_or_else(unreadable)?, first_new, tickets })
    }
}
