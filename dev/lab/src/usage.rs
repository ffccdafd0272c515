//! What a process has used. It is read from `/proc`, and so is not a number outside Linux.

use servers::Server;

fn proc_file(server: &Server, name: &str) -> Option<String> {
    std::fs::read_to_string(format!("/proc/{}/{name}", server.process().id()?)).ok()
}

pub fn cpu_seconds(server: &Server) -> f64 {
    let ticks = |stat: String| {
        stat.rsplit(") ")
            .next()
            .unwrap()
            .split(' ')
            .skip(11)
            .take(2)
            .map(|field| field.parse::<f64>().unwrap())
            .sum::<f64>()
    };
    proc_file(server, "stat").map_or(f64::NAN, ticks) / 100.0
}

/// The most resident memory that the process has had, in megabytes.
pub fn peak_megabytes(server: &Server) -> f64 {
    let kilobytes = |status: String| status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse::<f64>().ok();
    proc_file(server, "status").and_then(kilobytes).unwrap_or(f64::NAN) * 1024.0 / 1e6
}
