//! How a line of a rank's output is dressed.

use std::io::Write;

use itertools::Itertools;

/// The default leaves lines as they are.
#[derive(Default)]
pub struct Format {
    pub label: Vec<u8>,
    pub timestamp: bool,
    /// Each line becomes an XML element with this name, for this rank.
    pub xml: Option<(&'static str, u32)>,
}

impl Format {
    pub fn is_plain(&self) -> bool {
        self.label.is_empty() && !self.timestamp && self.xml.is_none()
    }

    /// Appends `text` to `out`. Its first line `continues` one that has been dressed already.
    pub fn dress(&self, text: &[u8], mut continues: bool, out: &mut Vec<u8>) {
        if self.is_plain() {
            return out.extend_from_slice(text);
        }
        let stamp = if self.timestamp { time_of_day() } else { Vec::new() };
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if let Some((name, rank)) = self.xml {
                let text = String::from_utf8_lossy(line).chars().map(escape).join("");
                let _ = writeln!(out, "<{name} rank=\"{rank}\">{text}</{name}>");
                continue;
            }
            if !std::mem::take(&mut continues) {
                out.extend(stamp.iter().chain(&self.label));
            }
            out.extend_from_slice(line);
        }
    }
}

fn escape(letter: char) -> String {
    match letter {
        '&' => "&amp;".to_owned(),
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '\n' | '\r' | '\t' => format!("&#{:03};", letter as u32),
        // XML has no way to write the other control characters.
        ..' ' => char::REPLACEMENT_CHARACTER.into(),
        _ => letter.into(),
    }
}

/// The local time, as in `[2026-01-31 23:59:59]`.
fn time_of_day() -> Vec<u8> {
    let mut text = [0; 64];
    // SAFETY: `tm` is plain data, and `strftime` writes no more than the length that it is given.
    let length = unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&libc::time(std::ptr::null_mut()), &mut parts);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), c"[%F %T]".as_ptr(), &parts)
    };
    text[..length].to_vec()
}
