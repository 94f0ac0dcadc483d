//! Parquet's hybrid of run lengths and packed bits, in which a page has its nulls and its dictionary's positions.

/// A packed stretch has whole groups of this many values. A shorter repeat is not worth a run of its own.
const GROUP: usize = 8;

/// Equal values that follow one another.
#[derive(Debug, Clone, Copy)]
pub struct Run {
    pub value: u32,
    pub count: u32,
}

fn put_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Writes `values` and empties it. The last group is filled up with zeros.
fn put_packed(values: &mut Vec<u32>, width: u32, out: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    values.resize(values.len().next_multiple_of(GROUP), 0);
    put_varint((values.len() / GROUP) << 1 | 1, out);
    let mut bits = 0u64;
    let mut filled = 0;
    for value in values.drain(..) {
        bits |= u64::from(value) << filled;
        filled += width;
        if filled >= 32 {
            out.extend_from_slice(&(bits as u32).to_le_bytes());
            bits >>= 32;
            filled -= 32;
        }
    }
    out.extend_from_slice(&bits.to_le_bytes()[..filled as usize / 8]);
}

/// Appends values that have at most `width` bits.
pub fn encode(runs: impl Iterator<Item = Run>, width: u32, out: &mut Vec<u8>) {
    let mut packed = Vec::new();
    for Run { value, count } in runs {
        if count == 1 {
            packed.push(value);
            continue;
        }
        let count = count as usize;
        let to_fill_group = packed.len().next_multiple_of(GROUP) - packed.len();
        if count < to_fill_group + GROUP {
            packed.extend(std::iter::repeat_n(value, count));
            continue;
        }
        packed.extend(std::iter::repeat_n(value, to_fill_group));
        put_packed(&mut packed, width, out);
        put_varint((count - to_fill_group) << 1, out);
        out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
    }
    put_packed(&mut packed, width, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(runs: &[(u32, u32)], width: u32) -> Vec<u8> {
        let mut out = Vec::new();
        encode(runs.iter().map(|&(value, count)| Run { value, count }), width, &mut out);
        out
    }

    #[test]
    fn the_numbers_0_to_7_pack_as_in_the_specification() {
        assert_eq!(encoded(&Vec::from_iter((0..8).map(|value| (value, 1))), 3), [3, 0x88, 0xc6, 0xfa]);
    }

    #[test]
    fn a_run_first_fills_the_group_before_it() {
        assert_eq!(encoded(&[(0, 1), (1, 107), (0, 2)], 1), [3, 0xfe, 200, 1, 1, 3, 0]);
    }
}
