//! Reading and replacing a file as a whole.

use std::fs::{self, File};
use std::io::{Error, ErrorKind, Read, Result, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Room for about twenty million coefficients. Reading takes at most five times the file's size.
const LARGEST: u64 = 1 << 30;

fn check_size(bytes: u64) -> Result<()> {
    let message = || format!("a model file may hold {LARGEST} bytes, and this has {bytes}");
    if bytes > LARGEST { Err(Error::new(ErrorKind::InvalidData, message())) } else { Ok(()) }
}

/// A pipe or a device could be read for ever, and must never be replaced.
fn ordinary(metadata: fs::Metadata) -> Result<fs::Metadata> {
    let refusal = || Error::new(ErrorKind::InvalidInput, "this is not an ordinary file");
    if metadata.is_file() { Ok(metadata) } else { Err(refusal()) }
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    check_size(ordinary(fs::metadata(path)?)?.len())?;
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Writes a draft beside the file and renames it, so that a failure leaves the old file whole. A
/// link is followed, and the old file's permissions are kept.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    static DRAFTS: AtomicUsize = AtomicUsize::new(0);
    check_size(bytes.len() as u64)?;
    let old = fs::metadata(path).ok().map(ordinary).transpose()?;
    let target = if old.is_some() { path.canonicalize()? } else { path.to_owned() };
    let name = format!(".quantensor-{}-{}", std::process::id(), DRAFTS.fetch_add(1, Relaxed));
    let draft = target.with_file_name(name);
    let mut file = File::create_new(&draft)?;
    let finish = || {
        old.map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
        file.write_all(bytes)?;
        file.sync_all()?;
        drop(file);
        fs::rename(&draft, &target)
    };
    finish().inspect_err(|_| drop(fs::remove_file(&draft)))
}
