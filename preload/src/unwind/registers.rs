//! The registers that unwinding needs.

use core::arch::asm;
use tracehost_ring::record::COPY_REGISTERS;

#[derive(Clone, Copy)]
pub struct Registers {
    /// It follows an instruction, as a return address does.
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    /// r7, on 32-bit Arm.
    thumb_fp: usize,
}

impl Registers {
    /// Those of the calling function, which must not return while they are used.
    #[inline(always)]
    pub fn here() -> Self {
        let mut here = Self { pc: 0, sp: 0, fp: 0, thumb_fp: 0 };
        // SAFETY: each only reads registers. Spoiling the link register makes the function save it before this point.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("mov rcx, rsp", "mov rdx, rbp", "lea rax, [rip]", out("rax") here.pc, out("rcx") here.sp, out("rdx") here.fp);
            #[cfg(target_arch = "aarch64")]
            asm!("mov x1, sp", "mov x2, x29", "adr x0, .", out("x0") here.pc, out("x1") here.sp, out("x2") here.fp, out("lr") _);
            #[cfg(target_arch = "arm")]
            asm!(
                "mov r0, pc", "mov r1, sp", "mov r2, r11", "mov r3, r7",
                out("r0") here.pc, out("r1") here.sp, out("r2") here.fp, out("r3") here.thumb_fp, out("lr") _,
            );
        }
        here
    }

    pub fn to_words(self) -> [u64; COPY_REGISTERS] {
        [self.pc, self.sp, self.fp, self.thumb_fp].map(|word| word as u64)
    }
}

/// A return address without the signature of pointer authentication.
#[cfg(target_pointer_width = "64")]
#[inline(always)]
pub fn unsigned(address: usize) -> usize {
    #[cfg(target_arch = "aarch64")]
    let mut address = address;
    // SAFETY: `xpaclri` changes only that register, and does nothing on a processor that does not sign.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!("hint #7", inout("lr") address, options(pure, nomem, nostack, preserves_flags));
    }
    address
}
