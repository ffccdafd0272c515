use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Refusal, invalid};

const MAX_PAGE_SIZE: u32 = 1000;

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub data: Vec<T>,
    /// Pass it as `after` to get the next page.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// Makes a page from up to `size + 1` items. The extra one only shows that there are more.
    pub fn of(mut data: Vec<T>, size: u32, cursor: impl Fn(&T) -> String) -> Self {
        let more = data.len() > size as usize;
        data.truncate(size as usize);
        Self { next: data.last().filter(|_| more).map(cursor), data }
    }

    pub fn map<'a, View>(&'a self, view: impl Fn(&'a T) -> View) -> Page<View> {
        Page { data: self.data.iter().map(view).collect(), next: self.next.clone() }
    }
}

pub fn page_size(limit: Option<u32>) -> Result<u32, Refusal> {
    match limit.unwrap_or(100) {
        size @ 1..=MAX_PAGE_SIZE => Ok(size),
        _ => Err(invalid("limit", format_args!("must be between 1 and {MAX_PAGE_SIZE}"))),
    }
}
