//! Rules that need only the stack and frame pointers, as nearly all do.
//!
//! A stack that has no other kind is walked without restoring any other register. That saves a sixth of the
//! `dwarf` benchmark's time in user space.

use super::{
    memory::Memory,
    rule::{Source, Step},
    state::Layout,
};

#[derive(Clone, Copy)]
pub(super) struct QuickRule {
    is_based_on_fp: bool,
    /// From that register to the CFA.
    cfa: i32,
    /// From the CFA. None: it is still in the link register.
    return_address: Option<i16>,
    /// From the CFA. None: it is unchanged.
    fp: Option<i16>,
}

#[derive(Clone, Copy)]
pub(super) enum QuickStep {
    Rule(QuickRule),
    Outermost,
    /// It takes the whole walk.
    Other,
}

/// The registers that such rules use.
pub(super) struct Pointers {
    pub sp: u64,
    pub fp: u64,
    /// Only a sampled frame's own is known.
    pub lr: Option<u64>,
}

impl QuickStep {
    pub fn of(step: &Step, layout: Layout) -> Self {
        match step {
            Step::Outermost => Self::Outermost,
            _ => QuickRule::of(step, layout).map_or(Self::Other, Self::Rule),
        }
    }
}

impl QuickRule {
    fn of(step: &Step, layout: Layout) -> Option<Self> {
        let Step::Rule(rule) = step else { return None };
        let Source::Register(base, cfa) = rule.cfa else { return None };
        let saved_at = |register: u8| match rule.source_of(register) {
            None => Some(None),
            Some(Source::Saved(offset)) => i16::try_from(*offset).ok().map(Some),
            Some(_) => None,
        };
        let return_address = saved_at(rule.return_register)?;
        let is_plain = !rule.is_signal
            && [layout.sp, layout.fp].contains(&base.into())
            && rule.source_of(layout.sp as u8).is_none()
            && (return_address.is_some() || layout.lr == Some(rule.return_register.into()));
        is_plain.then_some(Self {
            is_based_on_fp: usize::from(base) == layout.fp,
            cfa: cfa.try_into().ok()?,
            return_address,
            fp: saved_at(layout.fp as u8)?,
        })
    }

    /// Moves to the caller, and gives its program counter.
    #[inline]
    pub fn follow(self, pointers: &mut Pointers, memory: &mut impl Memory) -> Option<u64> {
        let base = if self.is_based_on_fp { pointers.fp } else { pointers.sp };
        let cfa = base.wrapping_add_signed(self.cfa.into());
        let mut saved = |offset: i16| memory.read(cfa.wrapping_add_signed(offset.into()));
        let in_register = pointers.lr.take();
        pointers.sp = cfa;
        // In an epilogue, a register that was already popped lies below the copy and still has its value.
        pointers.fp = self.fp.and_then(&mut saved).unwrap_or(pointers.fp);
        self.return_address.map_or(in_register, saved)
    }
}
