//! What one call touches, counted by stepping through it. Unlike a time, this does not swing.

use std::collections::BTreeSet;
use std::hint::black_box;
use std::sync::Mutex;
use std::time::Duration;

use ferroid::id::SnowflakeTwitterId;
use flakegen::{Generator, Layout};
use iced_x86::{Decoder, FlowControl, InstructionInfoFactory, Register};

use crate::peers::{self, spin};

/// The registers before each instruction. Only the handler locks it while a call is stepped through.
static STEPS: Mutex<Vec<[i64; 23]>> = Mutex::new(Vec::new());

const TICK: Duration = Duration::from_millis(10);
const COLUMNS: &str = "instructions | taken branches | lines of code | lines of data | pages";

pub fn report() {
    STEPS.lock().unwrap().reserve(100_000);
    // SAFETY: all zeros are a valid sigaction, and the handler has the type that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (record as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGTRAP, &raw const action, std::ptr::null_mut());
    }
    println!("| call | {COLUMNS} | instructions, later in the tick |");
    println!("| --- |{}", " --: |".repeat(6));
    // Stepping takes a millisecond, so a call would seldom stay in a tick of that length.
    let layout = Layout::builder().tick(TICK).build().unwrap();
    let builder = Generator::builder().layout(layout).workers(0..2);
    let plain = row(
        builder.clone().build().unwrap(),
        #[inline(always)]
        |ids| ids.next_id().unwrap().into(),
    );
    let sharded = row(
        builder.build_sharded(1).unwrap(),
        #[inline(always)]
        |ids| ids.next_id().unwrap().into(),
    );
    println!("| `Generator` | {plain} |\n| `ShardedGenerator` | {sharded} |");
    let ferroid = row(
        peers::ferroid::<SnowflakeTwitterId>(1),
        #[inline(always)]
        |ids| ids.next_id(spin).to_raw(),
    );
    println!("| ferroid atomic | {ferroid} |");
}

fn row<T>(state: T, next: impl Fn(&T) -> u64) -> String {
    let state = Box::new(state);
    let median = |earlier_calls| {
        let mut counts = [(); 21].map(|()| {
            // Under stepping, a reading of the clock takes too long to leave an anchor.
            next(&state);
            std::thread::sleep(TICK);
            (0..earlier_calls).for_each(|_| _ = next(&state));
            step_through(&*state, &next);
            count(&STEPS.lock().unwrap().drain(..).collect::<Vec<_>>())
        });
        counts.sort_unstable();
        counts[counts.len() / 2].map(|count| count.to_string())
    };
    format!("{} | {}", median(0).join(" | "), median(3)[0])
}

#[inline(never)]
fn step_through<T>(state: &T, next: &impl Fn(&T) -> u64) {
    // SAFETY: both change only the trap flag, for which `report` has installed a handler.
    unsafe {
        std::arch::asm!("pushfq", "bts qword ptr [rsp], 8", "popfq");
        black_box(next(black_box(state)));
        std::arch::asm!("pushfq", "btr qword ptr [rsp], 8", "popfq");
    }
}

extern "C" fn record(_: i32, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
    STEPS.lock().unwrap().push(context.uc_mcontext.gregs);
}

/// The figures of `COLUMNS`. The stack is left out, since the caller has just used it.
fn count(steps: &[[i64; 23]]) -> [usize; 5] {
    let (mut code, mut data, mut taken) = (BTreeSet::new(), BTreeSet::new(), 0);
    let mut factory = InstructionInfoFactory::new();
    let address_of = |registers: &[i64; 23]| registers[libc::REG_RIP as usize] as u64;
    // The last three clear the flag.
    let steps = &steps[..steps.len() - 3];
    for pair in steps.windows(2) {
        let (registers, address) = (&pair[0], address_of(&pair[0]));
        // SAFETY: this instruction has just run, and more code than its 15 bytes at most follows it.
        let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, 15) };
        let instruction = Decoder::with_ip(64, bytes, address, 0).decode();
        code.extend([address / 64, (instruction.next_ip() - 1) / 64]);
        let is_branch = instruction.flow_control() != FlowControl::Next;
        taken += usize::from(is_branch && address_of(&pair[1]) != instruction.next_ip());
        for memory in factory.info(&instruction).used_memory() {
            if memory.base() != Register::RSP {
                let address = memory.virtual_address(0, |name, _, _| Some(value(registers, name)));
                data.extend(address.map(|address| address / 64));
            }
        }
    }
    let pages: BTreeSet<_> = code.iter().chain(&data).map(|line| line / 64).collect();
    [steps.len() - 1, taken, code.len(), data.len(), pages.len()]
}

fn value(registers: &[i64; 23], name: Register) -> u64 {
    use libc::{REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RSI, REG_RSP};
    let first_eight = [REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI];
    match name {
        // SAFETY: it has no preconditions. On x86-64 Linux its result is the base of FS.
        Register::FS => unsafe { libc::pthread_self() },
        _ if name.is_segment_register() => 0,
        _ => {
            let index = first_eight.get(name.number()).map(|&index| index as usize);
            registers[index.unwrap_or_else(|| name.number() - 8)] as u64
        }
    }
}
