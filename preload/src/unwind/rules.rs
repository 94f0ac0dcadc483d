//! Walking by the rules of `.eh_frame`, each of which is worked out once.

use super::{
    Frame, Frames, GENERATION,
    registers::{self, Registers},
    stack::Stack,
};
use crate::{session::Session, sys};
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, Pointer, Register, RegisterRule, UnwindContext,
    UnwindContextStorage, UnwindSection, UnwindTableRow,
};
use tracehost_ring::{CodeArea, record::Ending};

#[cfg(target_arch = "x86_64")]
const POINTERS: [Register; 2] = [gimli::X86_64::RSP, gimli::X86_64::RBP];
#[cfg(target_arch = "aarch64")]
const POINTERS: [Register; 2] = [gimli::AArch64::SP, gimli::AArch64::X29];

const CACHE_BITS: u32 = 14;
/// No address in user space has these bits, so a key has the generation there.
const GENERATION_SHIFT: u32 = 48;

/// How to leave a frame, in one word: the offset of the CFA in its top half, and then the distances in words from
/// there down to the return address and to the saved frame pointer.
#[derive(Clone, Copy, PartialEq)]
struct Rule(u64);

impl Rule {
    const UNKNOWN: Self = Self(1);
    const OUTERMOST: Self = Self(2);
    const FROM_FP: u64 = 4;
    const SLOT_BITS: u32 = 14;
    const RETURN_SHIFT: u32 = 4;
    const FP_SHIFT: u32 = Self::RETURN_SHIFT + Self::SLOT_BITS;

    fn slot(rule: Option<RegisterRule<usize>>) -> Option<u64> {
        match rule {
            None | Some(RegisterRule::SameValue) => Some(0),
            Some(RegisterRule::Offset(offset @ ..0)) if offset % 8 == 0 => {
                Some(offset.unsigned_abs() / 8).filter(|words| *words < 1 << Self::SLOT_BITS)
            }
            Some(_) => None,
        }
    }

    fn of(row: &UnwindTableRow<usize, Storage>, return_register: Register) -> Option<Self> {
        let [sp, fp] = POINTERS;
        if row.register(return_register) == Some(RegisterRule::Undefined) {
            return Some(Self::OUTERMOST);
        }
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
        let return_slot = Self::slot(row.register(return_register))?;
        if !POINTERS.contains(&register) || row.register(sp).is_some() || return_slot == 0 {
            return None;
        }
        let base = if register == fp { Self::FROM_FP } else { 0 };
        let slots = return_slot << Self::RETURN_SHIFT | Self::slot(row.register(fp))? << Self::FP_SHIFT;
        Some(Self(u64::from(u32::try_from(offset).ok()?) << 32 | slots | base))
    }

    #[inline(always)]
    fn bytes_at(self, shift: u32) -> usize {
        8 * ((self.0 >> shift) as usize % (1 << Self::SLOT_BITS))
    }

    /// The caller's registers. None: they cannot be read, or make no sense.
    #[inline(always)]
    fn follow(self, callee: Registers, stack: &mut Stack) -> Option<Registers> {
        let base = if self.0 & Self::FROM_FP != 0 { callee.fp } else { callee.sp };
        let mut caller = callee;
        caller.sp = base.wrapping_add((self.0 >> 32) as usize);
        caller.pc = registers::unsigned(stack.read(caller.sp.wrapping_sub(self.bytes_at(Self::RETURN_SHIFT)))?);
        if self.bytes_at(Self::FP_SHIFT) != 0 {
            caller.fp = stack.read(caller.sp.wrapping_sub(self.bytes_at(Self::FP_SHIFT)))?;
        }
        (caller.sp > callee.sp && caller.pc != 0).then_some(caller)
    }
}

/// An entry is its key XOR its rule, and then its rule. One that two threads wrote at once matches no key.
type Entry = [AtomicU64; 2];

#[repr(align(64))]
struct Bucket([Entry; 4]);

static CACHE: [Bucket; 1 << CACHE_BITS] =
    [const { Bucket([const { [const { AtomicU64::new(0) }; 2] }; 4]) }; 1 << CACHE_BITS];
/// The generation in which the recorder last listed the code.
static LISTED: AtomicU32 = AtomicU32::new(0);

struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 24];
    type Stack = [UnwindTableRow<usize, Self>; 3];
}

/// The bytes of an area's segment from an address on.
///
/// # Safety
/// The area's file is still loaded.
unsafe fn bytes_from(area: &CodeArea, address: u64) -> Option<&'static [u8]> {
    // SAFETY: the loader maps the whole segment.
    let bytes = || unsafe { core::slice::from_raw_parts(address as *const u8, (area.segment.end - address) as usize) };
    area.segment.contains(&address).then(bytes)
}

/// The C library unloads some files without `dlclose`.
fn is_still_loaded(area: &CodeArea) -> bool {
    let address = (area.index + CodeArea::FINGERPRINT_OFFSET) as usize;
    // SAFETY: it has just been tried.
    area.index == 0
        || (sys::is_readable(address) && unsafe { (address as *const u64).read_unaligned() } == area.fingerprint)
}

fn area_of(session: Session, address: u64) -> Option<CodeArea> {
    let generation = GENERATION.load(Relaxed);
    if LISTED.load(Relaxed) == generation {
        match session.shared.areas.find(address) {
            Some(area) if is_still_loaded(&area) => return Some(area),
            Some(_) => super::forget_code(),
            None => {}
        }
    }
    let generation = GENERATION.load(Relaxed);
    session.synchronize();
    LISTED.store(generation, Relaxed);
    session.shared.areas.find(address).filter(is_still_loaded)
}

fn look_up(area: &CodeArea, address: u64) -> Option<Rule> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(area.index);
    // SAFETY: this thread is running the file's code.
    let index = EhFrameHdr::new(unsafe { bytes_from(area, area.index) }?, LittleEndian).parse(&bases, 8).ok()?;
    let Pointer::Direct(start) = index.eh_frame_ptr() else { return None };
    let bases = bases.set_eh_frame(start);
    // SAFETY: as above.
    let mut section = EhFrame::new(unsafe { bytes_from(area, start) }?, LittleEndian);
    section.set_vendor(gimli::Vendor::AArch64);
    let entry = index.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()?;
    if entry.is_signal_trampoline() {
        return None;
    }
    let mut context = UnwindContext::<usize, Storage>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
    Rule::of(row, entry.cie().return_address_register())
}

#[cold]
#[inline(never)]
fn learn(session: Session, pc: usize, key: u64, bucket: &Bucket) -> Rule {
    // A call may be the last instruction of its function.
    let address = pc as u64 - 1;
    let rule = area_of(session, address).and_then(|area| look_up(&area, address)).unwrap_or(Rule::UNKNOWN);
    let is_free = |[check, rule]: &&Entry| {
        let rule = rule.load(Relaxed);
        rule == 0 || (check.load(Relaxed) ^ rule ^ key) >> GENERATION_SHIFT != 0
    };
    let [check, stored] = bucket.0.iter().find(is_free).unwrap_or(&bucket.0[pc % 4]);
    check.store(key ^ rule.0, Relaxed);
    stored.store(rule.0, Relaxed);
    rule
}

#[inline(always)]
fn rule_at(session: Session, pc: usize, generation: u32) -> Rule {
    let key = pc as u64 ^ u64::from(generation) << GENERATION_SHIFT;
    // Addresses that are near each other share pages of the cache.
    let bucket = &CACHE[(pc >> 4 ^ pc >> (4 + CACHE_BITS)) % CACHE.len()];
    for [check, rule] in &bucket.0 {
        let rule = rule.load(Relaxed);
        if check.load(Relaxed) ^ rule == key {
            return Rule(rule);
        }
    }
    learn(session, pc, key, bucket)
}

/// Fills `frames.walked`, and gives their number. The registers are left at the first frame of a copy.
#[inline(always)]
pub fn walk(session: Session, registers: &mut Registers, stack: &mut Stack, frames: &mut Frames) -> (usize, Ending) {
    // Most callers are those of the last stack, whose rules lie together and so are far quicker to read than the cache.
    let mut last = &frames.last[..frames.last_count];
    for (count, frame) in frames.walked.iter_mut().enumerate() {
        while let [outer @ .., inner] = last
            && inner.sp < registers.sp
        {
            last = outer;
        }
        let rule = match last.last() {
            Some(known) if known.pc == registers.pc => Rule(known.rule),
            _ => rule_at(session, registers.pc, frames.generation),
        };
        *frame = Frame { pc: registers.pc, sp: registers.sp, rule: rule.0 };
        let caller = match rule {
            Rule::OUTERMOST => return (count + 1, Ending::Root),
            Rule::UNKNOWN => None,
            rule => rule.follow(*registers, stack),
        };
        match caller {
            Some(caller) => *registers = caller,
            None => return (count, Ending::Copy),
        }
    }
    (frames.walked.len(), Ending::TooDeep)
}
