//! Figures with three digits and a unit.

pub fn seconds(value: f64) -> String {
    match value {
        ..0.000_999_5 => digits(value * 1e6, "us"),
        ..0.999_5 => digits(value * 1e3, "ms"),
        _ => digits(value, "s"),
    }
}

pub fn bytes(count: u64) -> String {
    let mut value = count as f64;
    for unit in ["kB", "MB", "GB", "TB", "PB", "EB"].into_iter().filter(|_| count >= 1000) {
        value /= 1e3;
        if value < 999.5 {
            return digits(value, unit);
        }
    }
    format!("{count} B")
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn digits(value: f64, unit: &str) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

#[test]
fn figures_have_three_digits() {
    assert_eq!(
        [0, 999, 1000, 999_999, 12_345_678].map(bytes),
        ["0 B", "999 B", "1.00 kB", "1.00 MB", "12.3 MB"]
    );
    assert_eq!([5e-7, 0.012_34, 0.999_9, 4321.0].map(seconds), ["0.50 us", "12.3 ms", "1.00 s", "4321 s"]);
}
