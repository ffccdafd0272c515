//! Which column holds what.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::grid::Row;

/// Each field, and other names for it. Letter case, spaces and punctuation do not count.
const FIELDS: &[(&str, &[&str])] = &[
    ("id", &["saleid", "sale", "活动id", "活动编号", "编号"]),
    ("title", &["name", "productname", "标题", "名称", "商品名称"]),
    ("sku", &["商品编码", "货号"]),
    ("price", &["unitprice", "saleprice", "价格", "秒杀价"]),
    ("currency", &["币种", "货币"]),
    ("stock", &["units", "quantity", "库存", "数量"]),
    ("variant", &["variantid", "规格"]),
    ("max_per_buyer", &["limit", "限购", "每人限购"]),
    ("starts_at", &["start", "starts", "starttime", "startat", "开始时间"]),
    ("ends_at", &["end", "ends", "endtime", "endat", "结束时间"]),
    ("pay_within_seconds", &[]),
    ("max_extension_seconds", &[]),
    ("group", &["session", "场次"]),
    ("points_price", &["points", "积分价", "积分"]),
    ("admit_per_second", &[]),
    ("difficulty", &[]),
    ("metadata", &[]),
];

pub fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn field_of(header: &str) -> Option<&'static str> {
    let name = plain(header);
    FIELDS
        .iter()
        .find(|(field, others)| plain(field) == name || others.contains(&name.as_str()))
        .map(|(field, _)| *field)
}

pub fn is_header(row: &Row) -> bool {
    row.texts().filter(|(_, text)| field_of(text).is_some()).count() >= 3
}

pub struct Columns {
    found: BTreeMap<&'static str, (usize, String)>,
    pub ignored: Vec<String>,
    /// The first column after the header's last.
    pub width: usize,
}

impl Columns {
    pub fn of(header: &Row) -> Result<Self> {
        let width = header.cells.last().map_or(0, |(column, _)| column + 1);
        let mut columns = Self { found: BTreeMap::new(), ignored: Vec::new(), width };
        for (column, text) in header.texts() {
            match field_of(text) {
                Some(field) => {
                    if let Some((_, other)) = columns.found.insert(field, (column, text.into())) {
                        bail!(
                            "row {}: the columns {other:?} and {text:?} both give {field}; rename one",
                            header.number
                        );
                    }
                }
                None => columns.ignored.push(text.into()),
            }
        }
        Ok(columns)
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static str> {
        self.found.keys().copied()
    }

    pub fn position(&self, field: &str) -> Option<usize> {
        self.found.get(field).map(|(column, _)| *column)
    }

    /// Like `row 7, column C (Price)`.
    pub fn place(&self, row: u64, field: &str) -> String {
        match self.found.get(field) {
            Some((column, header)) => format!("row {row}, column {} ({header})", letters(*column)),
            None => format!("row {row}, {field}"),
        }
    }
}

pub fn letters(column: usize) -> String {
    let last = char::from(b'A' + (column % 26) as u8);
    if column < 26 { last.into() } else { format!("{}{last}", letters(column / 26 - 1)) }
}
