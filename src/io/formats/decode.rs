//! Makes sure that a text file is UTF-8, and converts it if not.

use std::io::{BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::stored::{Stored, unreadable};
use crate::error::{Result, ensure, error, quoted};
use crate::panel::{DataConfig, Reading};

/// The encoding that `data.encoding` names, or that a byte order mark does.
pub(super) fn known(head: &[u8], config: &DataConfig) -> Result<Option<&'static Encoding>> {
    let named = config.encoding.as_ref().map(|label| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            let label = quoted(label);
            error!(
                Config,
                "data.encoding is {label}; use a name such as utf-8, windows-1250 or shift_jis"
            )
        })
    });
    Ok(Encoding::for_bom(head).map(|(encoding, _)| encoding).or(named.transpose()?))
}

pub(super) fn to_utf8(
    stored: Stored,
    known: Option<&'static Encoding>,
    reading: &mut Reading,
) -> Result<Stored> {
    let encoding = match known {
        Some(encoding) => encoding,
        None => match first_bad_row(&stored, false)? {
            Some(row) => guess(&stored, row, reading)?,
            None => return Ok(stored),
        },
    };
    let mut stored = stored;
    if encoding != UTF_8 {
        reading.notes.push(format!(
            "the text was read as {}; data.encoding can name another",
            encoding.name()
        ));
        let mut decoder = DecodeReaderBytesBuilder::new();
        stored = stored.replaced_by(decoder.encoding(Some(encoding)).build(stored.open()?))?;
    }
    // A decoder puts U+FFFD where its encoding has no letter. Unicode text may hold that anyway.
    match first_bad_row(&stored, ![UTF_8, UTF_16LE, UTF_16BE].contains(&encoding))? {
        Some(row) => Err(error!(
            Data,
            "row {row} isn't {}; repair it, or name the file's encoding in data.encoding",
            encoding.name()
        )),
        None => Ok(stored),
    }
}

/// For a file whose `bad_row` isn't UTF-8.
fn guess(stored: &Stored, bad_row: usize, reading: &mut Reading) -> Result<&'static Encoding> {
    let (mut detector, mut has_utf8) = (EncodingDetector::new(Iso2022JpDetection::Deny), false);
    for line in BufReader::new(stored.open()?).split(b'\n') {
        let line = line.map_err(unreadable)?;
        has_utf8 |= !line.is_ascii() && str::from_utf8(&line).is_ok();
        detector.feed(&line, false);
        detector.feed(b"\n", false);
    }
    let earlier = reading.config.conventions.encoding.as_ref();
    let earlier = earlier.and_then(|label| Encoding::for_label(label.as_bytes()));
    // The hint is a country that writes Windows-1252, which a few accents alone can't settle.
    let encoding = earlier.unwrap_or_else(|| detector.guess(Some(b"fr"), Utf8Detection::Deny));
    // Text in both would have its ids spelled in two ways. Pairs of bytes can be UTF-8 by chance.
    ensure!(
        !(has_utf8 && encoding.is_single_byte()),
        Data,
        "row {bad_row} isn't UTF-8, though other text is; repair it, or name the file's encoding in data.encoding"
    );
    if earlier.is_none() && encoding != WINDOWS_1252 {
        let name = encoding.name();
        reading
            .warn(format!("the text seems to be {name}; if names look wrong, set data.encoding"));
    }
    reading.config.conventions.encoding = Some(encoding.name().to_owned());
    Ok(encoding)
}

/// The first row that isn't UTF-8, or that has U+FFFD if that `is_marked` as bad.
fn first_bad_row(stored: &Stored, is_marked: bool) -> Result<Option<usize>> {
    let (file, mut block, mut row) = (stored.open()?, Vec::new(), 1);
    loop {
        let added = (&file).take(1 << 18).read_to_end(&mut block).map_err(unreadable)?;
        let (mut valid, mut is_bad) = match str::from_utf8(&block) {
            Ok(_) => (block.len(), false),
            Err(cause) => (cause.valid_up_to(), cause.error_len().is_some() || added == 0),
        };
        if is_marked && let Some(mark) = memchr::memmem::find(&block, "\u{fffd}".as_bytes()) {
            (valid, is_bad) = (mark, true);
        }
        row += memchr::memchr_iter(b'\n', &block[..valid]).count();
        if is_bad || added == 0 {
            return Ok(is_bad.then_some(row));
        }
        block.drain(..valid);
    }
}
