//! Mends what polars can't read in Arrow's format: a compressed buffer of no bytes, which pyarrow
//! writes for string views that are all short. It is pointed at another buffer, which no view refers to.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use polars_arrow::io::ipc::format::ipc::planus::ReadAsRoot;
use polars_arrow::io::ipc::format::ipc::{MessageHeaderRef, MessageRef};

use super::stored::{Stored, unreadable};
use crate::error::Result;

/// The length of a `message`'s body, and whether the message was changed.
fn mend(message: &mut [u8]) -> Option<(u64, bool)> {
    let read = MessageRef::read_as_root(message).ok()?;
    let body = read.body_length().ok()?.try_into().ok()?;
    let batch = match read.header().ok()?? {
        MessageHeaderRef::RecordBatch(batch) => batch,
        MessageHeaderRef::DictionaryBatch(dictionary) => dictionary.data().ok()??,
        _ => return Some((body, false)),
    };
    if batch.compression().ok()?.is_none()
        || batch.variadic_buffer_counts().ok()?.is_none_or(|counts| counts.is_empty())
    {
        return Some((body, false));
    }
    let buffers =
        Vec::from_iter(batch.buffers().ok()??.iter().map(|one| [one.offset(), one.length()]));
    let Some(&smallest) =
        buffers.iter().filter(|[_, length]| *length > 0).min_by_key(|[_, length]| *length)
    else {
        return Some((body, false));
    };
    let mended = buffers.iter().map(|&buffer| if buffer[1] == 0 { smallest } else { buffer });
    let [old, new] = [buffers.clone(), mended.collect()]
        .map(|all| Vec::from_iter(all.into_iter().flatten().flat_map(i64::to_le_bytes)));
    let place = memchr::memmem::find(message, &old)?;
    message[place..][..new.len()].copy_from_slice(&new);
    Some((body, old != new))
}

/// A copy of `stored` if it needs mending. Its messages begin at `first`. Damage is left for polars to name.
pub(super) fn without_empty_buffers(stored: Stored, first: u64) -> Result<Stored> {
    let (mut file, mut patches, mut start) = (BufReader::new(stored.open()?), Vec::new(), first);
    let mut next = || -> Option<()> {
        let (mut prefix, mut message) = ([0; 8], Vec::new());
        file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut prefix)).ok()?;
        let length = u64::from_le_bytes(prefix) >> 32;
        file.by_ref().take(length).read_to_end(&mut message).ok()?;
        let (body, is_changed) = mend(&mut message)?;
        patches.extend(is_changed.then_some((start + 8, message)));
        start = (start + 8 + length).checked_add(body)?;
        Some(())
    };
    while next().is_some() {}
    if patches.is_empty() {
        return Ok(stored);
    }
    let copy = stored.replaced_by(stored.open()?)?;
    let mut file = copy.open_to_write()?;
    let patch = |(place, message): (u64, Vec<u8>)| {
        file.seek(SeekFrom::Start(place)).and_then(|_| io::Write::write_all(&mut file, &message))
    };
    patches.into_iter().try_for_each(patch).map_err(unreadable)?;
    Ok(copy)
}
