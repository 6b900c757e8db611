//! Text from users and agents stays text on a terminal.

use anstyle::{AnsiColor, Style};

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTE: Style = AnsiColor::Cyan.on_default();

/// `text` on one line, with every character that could move the cursor or hide something spelt out.
pub fn line(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c != '\t' && (c.is_control() || is_invisible(c)) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The same, for bytes that may not be UTF-8.
pub fn bytes(text: &[u8]) -> String {
    text.utf8_chunks()
        .map(|chunk| format!("{}{}", line(chunk.valid()), chunk.invalid().escape_ascii()))
        .collect()
}

/// Keeps the line breaks, but indents what follows each, so that it cannot pass for a line of ours.
pub fn paragraph(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n       ")
}

/// Zero-width characters, those that reorder text, and tags.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_terminal_obeys_gets_through() {
        assert_eq!(
            line("a\x1b[2Jb\r\n\u{9b}\u{202e}\t文"),
            "a\\u{1b}[2Jb\\r\\n\\u{9b}\\u{202e}\t文"
        );
        assert_eq!(bytes(b"a\xff\x07"), "a\\xff\\u{7}");
        assert_eq!(paragraph("one\nerror: two"), "one\n       error: two");
    }
}
