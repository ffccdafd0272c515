//! The Lua scripts, and the one way to run them.

use std::sync::LazyLock;

use redis::{Cmd, FromRedisValue};

use super::{KEY_NAMES, Shelf, Stock, StockError, StockResult};

pub struct Script {
    source: String,
    hash: String,
}

impl Script {
    fn new(flags: &str, parts: &[&str]) -> Self {
        // The shared files declare global functions so that Lua's tools see them, but Redis allows no globals.
        let body =
            [&[include_str!("lua/prelude.lua")], parts].concat().concat().replace("\nfunction ", "\nlocal function ");
        let source = format!("#!lua{flags}\n{body}");
        Self { hash: redis::Script::new(&source).get_hash().into(), source }
    }
}

macro_rules! script {
    ($flags:expr, $($file:literal),+) => {
        LazyLock::new(|| Script::new($flags, &[$(include_str!(concat!("lua/", $file, ".lua"))),+]))
    };
}

const WRITES: &str = "";
const READS: &str = " flags=no-writes";
/// For scripts that must work while memory is full, because they free some or stop the sale.
const WRITES_WHEN_FULL: &str = " flags=allow-oom";

pub static RESERVE: LazyLock<Script> = script!(WRITES, "reserve");
pub static ROOM: LazyLock<Script> = script!(WRITES, "admission", "room");
pub static BEGIN: LazyLock<Script> = script!(WRITES, "begin");
pub static OPEN: LazyLock<Script> = script!(WRITES, "open");
pub static SYNC: LazyLock<Script> = script!(WRITES_WHEN_FULL, "admission", "sync");
pub static PAUSE: LazyLock<Script> = script!(WRITES_WHEN_FULL, "admission", "pause");
pub static INSPECT: LazyLock<Script> = script!(READS, "inspect");
pub static LOOKUP: LazyLock<Script> = script!(READS, "lookup");
pub static CHECK: LazyLock<Script> = script!(READS, "check");

impl Stock {
    pub(super) async fn run<T: FromRedisValue>(
        &self,
        script: &Script,
        shelf: Shelf,
        arguments: impl Fn(&mut Cmd),
    ) -> StockResult<T> {
        let command = |verb: &str, script: &str| {
            let mut command = redis::cmd(verb);
            command.arg(script).arg(KEY_NAMES.len());
            let prefix = self.named_key(shelf, "");
            for name in KEY_NAMES {
                command.arg([&prefix, name].concat());
            }
            arguments(&mut command);
            command
        };
        match self.link.query(&command("EVALSHA", &script.hash)).await {
            // `EVAL` loads the script on just the node that lacks it; `SCRIPT LOAD` needs every node up.
            Err(StockError::Outage(outage)) if outage.cause.starts_with("NOSCRIPT") => {
                self.link.query(&command("EVAL", &script.source)).await
            }
            answer => answer,
        }
    }
}
