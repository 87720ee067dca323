//! Text encodings.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::error::{Result, error, quoted};
use crate::panel::DataConfig;

pub(super) const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

/// The encoding of a file that must be converted before it is split into cells.
pub(super) fn foreign_encoding(
    head: &[u8],
    config: &DataConfig,
) -> Result<Option<&'static Encoding>> {
    let named = config.encoding.as_ref().map(|label| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            error!(
                Config,
                "data.encoding is {}; use a name such as utf-8, windows-1250 or shift_jis",
                quoted(label)
            )
        })
    });
    // In UTF-16, every other byte of a digit or a separator is zero.
    let is_often_zero = |first: usize| {
        4 * head.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count() > head.len()
    };
    let unmarked = match (is_often_zero(0), is_often_zero(1)) {
        (true, false) => Some(UTF_16BE),
        (false, true) => Some(UTF_16LE),
        _ => None,
    };
    let marked = Encoding::for_bom(head).map(|(encoding, _)| encoding);
    Ok(marked.or(named.transpose()?).or(unmarked).filter(|&encoding| encoding != UTF_8))
}

/// Reads whole lines, the first of which is row `first_row`, as UTF-8 or else as Windows-1252.
pub(super) fn text(bytes: &[u8], first_row: u64) -> Result<Cow<'_, str>> {
    let invalid = match std::str::from_utf8(bytes) {
        Ok(text) => return Ok(text.into()),
        Err(invalid) => invalid,
    };
    // Text with both would have its ids spelled in two ways.
    if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) {
        let row = first_row
            + bytes[..invalid.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count() as u64;
        return Err(error!(
            Data,
            "row {row} isn't UTF-8, though other text is; repair it, or name the file's encoding in data.encoding"
        ));
    }
    Ok(WINDOWS_1252.decode_without_bom_handling(bytes).0)
}
