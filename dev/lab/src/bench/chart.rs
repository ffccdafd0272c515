//! A bar chart of the designs.

use super::measures::DOORBUSTER;
use super::report::{DesignResult, Verdict, figure};

const ROW: usize = 26;
const LABELS: f64 = 250.0;
const LONGEST_BAR: f64 = 500.0;

pub fn stored_per_second(designs: &[DesignResult]) -> String {
    let mut designs: Vec<_> = designs.iter().map(|design| (design, design.figures[1].median())).collect();
    designs.sort_by(|a, b| b.1.total_cmp(&a.1));
    let (top, height) = (designs.first().map_or(1.0, |first| first.1), 56 + designs.len() * ROW);
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 820 {height}\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#1f2933\">\n\
         <rect width=\"820\" height=\"{height}\" fill=\"#fff\"/>\n\
         <text x=\"12\" y=\"24\" font-size=\"15\" font-weight=\"bold\">Orders stored in MySQL a second, one hot sale</text>\n"
    );
    for (row, (design, stored)) in designs.into_iter().enumerate() {
        let (y, width) = (44 + row * ROW, stored / top * LONGEST_BAR);
        let (colour, note) = match design.verdict {
            Verdict::Right => (if design.title == DOORBUSTER { "#d9480f" } else { "#52606d" }, String::new()),
            wrong => ("#cbd2d9", format!(" ({})", wrong.text())),
        };
        svg += &format!(
            "<text x=\"{}\" y=\"{text}\" text-anchor=\"end\">{}</text>\
             <rect x=\"{LABELS}\" y=\"{y}\" width=\"{width:.1}\" height=\"18\" fill=\"{colour}\"/>\
             <text x=\"{:.1}\" y=\"{text}\">{}{note}</text>\n",
            LABELS - 8.0,
            design.title,
            LABELS + width + 6.0,
            figure(stored),
            text = y + 14,
        );
    }
    svg + "</svg>\n"
}
