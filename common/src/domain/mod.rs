//! Sales, orders and their rules. Nothing here does I/O.

mod change;
mod event;
mod json;
mod lifecycle;
mod line;
mod money;
mod order;
mod order_id;
mod page;
mod record;
mod sale;
mod sale_spec;
mod text;
mod time;
mod views;

pub use change::Change;
pub use event::{Cause, Event, EventCursor, EventKind, EventView};
pub use json::{Metadata, from_json, name_of};
pub use lifecycle::{Action, Life, Rules, Status, Verdict};
pub use line::Line;
pub use money::{Currency, MAX_AMOUNT};
pub use order::{Extras, Fingerprint, Order, PayWith, StoredOrder, Wish};
pub use order_id::OrderId;
pub use page::{Page, page_size};
pub use record::{Barrier, Joins, Message, Pause, Record, Unreadable};
pub use sale::{Challenge, Level, Product, Sale, SaleState, Shelf, Switch, Terms, Variant, WaitingRoom};
pub use sale_spec::{MAX_STOCK, SalePatch, SaleSpec, VariantSpec};
pub use text::{BuyerId, check_email, check_name, check_text};
pub use time::Time;
pub use views::{OrderView, SaleView};
