//! Matching a file with the `json-keys` of manifests. The keys may lie anywhere in it, so it is read until some match.

use tracehost_json::{Kind, Reader, Result};
use tracehost_model::FileRange;

const BLOCK: u64 = 256 << 10;

/// Keys that a decoder's files all have.
pub(super) struct Claim<'a, T> {
    pub keys: &'a [String],
    pub claimant: T,
}

/// The claimant of the first claim that the file's first object fulfils. That object may lie in an array.
pub(super) fn first_fulfilled<T>(file: &FileRange, mut claims: Vec<Claim<T>>) -> Option<T> {
    claims.retain(|claim| !claim.keys.is_empty());
    if claims.is_empty() {
        return None;
    }
    let mut json = Reader::new(|offset| file.slice(offset, BLOCK).to_vec());
    let position = read_until_fulfilled(&mut json, &claims).ok()??;
    Some(claims.swap_remove(position).claimant)
}

fn read_until_fulfilled<T>(json: &mut Reader, claims: &[Claim<T>]) -> Result<Option<usize>> {
    let mut missing: Vec<Vec<&[u8]>> =
        claims.iter().map(|claim| claim.keys.iter().map(String::as_bytes).collect()).collect();
    if json.kind()? == Kind::Array {
        json.enter_array()?;
    }
    json.enter_object()?;
    while let Some(key) = json.next_key()? {
        for keys in &mut missing {
            keys.retain(|wanted| *wanted != key);
        }
        if let Some(position) = missing.iter().position(Vec::is_empty) {
            return Ok(Some(position));
        }
        json.skip()?;
    }
    Ok(None)
}
