use std::io::Write;

use super::times::DateOrder;
use super::*;

const CLEAN: &str = "id,title,sku,price,currency,stock,starts_at\nphone,手机,23,3699.00,CNY,1500,2027-01-13 10:00\n";

fn file(bytes: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

fn in_shanghai() -> ValueOptions {
    ValueOptions { timezone: "Asia/Shanghai".parse().ok(), ..ValueOptions::default() }
}

fn read_with(bytes: impl AsRef<[u8]>, reading: &FileOptions, values: &ValueOptions) -> String {
    let describe = |sheet: SheetSales| {
        let (product, terms) = (&sheet.sales[0].product, &sheet.sales[0].terms);
        let (sku, stock) = (product.sku.as_deref().unwrap(), product.variants[0].initial_stock);
        format!(
            "{} {} {sku} {} {} {stock} {}",
            product.id, terms.title, terms.price_minor, product.currency.code, terms.starts_at
        )
    };
    read_sales(file(bytes).path(), reading, values).map_or_else(|error| format!("{error:#}"), describe)
}

fn read(bytes: impl AsRef<[u8]>) -> String {
    read_with(bytes, &FileOptions::default(), &in_shanghai())
}

#[test]
fn a_sheet_reads_the_same_however_it_was_saved() {
    let expected = "phone 手机 23 369900 CNY 1500 2027-01-13T02:00:00.000Z";
    let mut saved = vec![
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().replace("3699.00", "3'699.00 CNY").replace("1500", "1\u{a0}500"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , ").replace("CNY", "cny").replace("starts_at", "Start Time"),
        format!("sep=;\n{}", CLEAN.replace(',', ";").replace("3699.00", "3.699,00 ¥").replace("1500", "1.500")),
        format!("January sales,,,\n\n,,,\n{}\n,,,,,,\n{}", CLEAN.replace('\n', ",,\n"), CLEAN.lines().next().unwrap()),
        CLEAN.replace("3699.00", "\"¥3,699.00\"").replace("1500", "\"1,500\""),
        CLEAN.replace("3699.00", "３６９９元").replace("1500", "1500.0").replace(",23,", ",\"=\"\"23\"\"\","),
    ];
    let times = "2027/1/13 10:00:00|13.01.2027 10:00|1/13/27 10:00 am|2027年1月13日 10：00|13-Jan-27 10:00|\"Jan 13, 2027 10:00 AM\"|\
                 2027-01-13T02:00:00.000Z|2027-01-13 03:00 +0100|2027-01-12 21:00:00 UTC-5";
    saved.extend(times.split('|').map(|time| CLEAN.replace("2027-01-13 10:00", time)));
    for text in saved {
        assert_eq!(read(&text), expected, "{text}");
    }

    assert_eq!(read(include_bytes!("samples/sales.xlsx")), expected);
    assert_eq!(
        read(format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
        expected
    );
    let gbk = encoding_rs::GBK.encode(CLEAN).0;
    assert_eq!(read_with(&gbk, &FileOptions { encoding: Some("gbk".into()), sheet: None }, &in_shanghai()), expected);
    assert!(read(&gbk).contains("--encoding"));
}

#[test]
fn what_could_be_read_in_two_ways_is_refused_with_the_way_to_settle_it() {
    let (date, number) = (CLEAN.replace("2027-01-13", "01/02/2027"), CLEAN.replace("3699.00", "3.699"));
    assert!(
        read(&date).contains("row 2, column G (starts_at): \"01/02/2027 10:00\" could be 2027-02-01 or 2027-01-02")
    );
    assert!(read(&number).contains("row 2, column D (price): \"3.699\" could be 3.699 or 3699"));

    let settled = ValueOptions { date_order: Some(DateOrder::Dmy), decimal_mark: Some(",".into()), ..in_shanghai() };
    assert!(read_with(&date, &FileOptions::default(), &settled).ends_with("2027-02-01T02:00:00.000Z"));
    assert!(read_with(&number, &FileOptions::default(), &settled).contains(" 369900 "));
    assert!(
        read(date + "b,B,1,1,CNY,1,01/31/2027 10:00").ends_with("2027-01-02T02:00:00.000Z"),
        "a clear date settles the file"
    );

    let berlin = ValueOptions { timezone: "europe/berlin".parse().ok(), ..ValueOptions::default() };
    for (time, problem) in [("2027-10-31 02:30", "happens twice"), ("2027-03-28 02:30", "does not happen")] {
        assert!(read_with(CLEAN.replace("2027-01-13 10:00", time), &FileOptions::default(), &berlin).contains(problem));
    }
}

#[test]
fn a_damaged_cell_is_named() {
    for (sound, damaged, named) in [
        ("2027-01-13 10:00", "", "column G (starts_at): is blank"),
        (" 10:00", "", "column G (starts_at): \"2027-01-13\" is not a date with a time of day"),
        (",23,", ",6.90123E+12,", "column C (sku): 6.90123E+12 has lost digits"),
        ("3699.00", "3,699.00", "column H: has a value and no header"),
        ("3699.00", "$3699", "column D (price)"),
        ("1500", "-1", "column F (stock)"),
        ("1500", "1.5", "column F (stock)"),
        (",sku,", ",Sale price,", "both give price"),
        ("1500", "10 20", "column F (stock)"),
        ("2027-01-13", "27/01/13", "column G (starts_at)"),
        ("手机", "\"手机", "row 2 opens a quote that is never closed"),
        (",stock,", ",stok,", "no column for stock"),
        ("10:00\n", "10:00\n\nphone,Again,1,1,CNY,1,2027-01-13 10:00", "is in more than one row"),
    ] {
        let error = read(CLEAN.replace(sound, damaged));
        assert!(error.contains(named), "{error}");
    }
    assert!(read(&include_bytes!("samples/sales.xlsx")[..2000]).contains("not a whole xlsx"));
}

#[test]
fn a_merged_cell_counts_for_its_rows_unless_it_is_a_stock_and_a_bare_date_is_not_midnight() {
    let error = read(include_bytes!("samples/merged.xlsx"));
    let problems: Vec<_> = error.lines().skip(1).map(|line| line.trim().split_once(':').unwrap().0).collect();
    assert_eq!(problems, ["row 3, column G (ends_at)", "row 5, column E (stock)"], "{error}");
}

#[test]
fn buyers_come_from_a_plain_list_or_from_their_column() {
    let read = |text: &str| match read_buyers(file(text).path(), &FileOptions::default()) {
        Ok(buyers) => buyers.iter().map(|buyer| buyer.as_str()).collect::<Vec<_>>().join(" "),
        Err(error) => error.to_string(),
    };
    for text in [
        "007\nAnn\n",
        "\u{feff}Ann\r\n\r\n007\r\nAnn",
        "Report\nscore\tUser ID\n9\t007\n8\tAnn\n",
        "buyer_id;\n007;\nAnn;\n",
    ] {
        assert_eq!(read(text), "007 Ann", "{text}");
    }
    assert!(read("9,007\n").contains("row 1, column A: the row has several values"));
    assert!(read("buyer,orders\nAnn,2\nTotal:,2\n").contains("row 3, column A: looks like a row of totals"));
    assert!(read("buyer\n1.23457E+17\n").contains("row 2, column A: 1.23457E+17 has lost digits"));
}
