//! The counters that Perfetto polls: memory, frequencies, the battery and power rails.

use super::sequence::Context;
use foldhash::HashMap;
use tracehost_model::{Owner, Time, TrackKind};
use tracehost_protobuf::{
    Fields, Value,
    perfetto::{
        battery, builtin_clock, energy, meminfo, power_rails, process_counters, process_stats, rail, sys_stats,
    },
};

/// The lines of /proc/meminfo, in the order of `MeminfoCounters` from 1 on.
const MEMINFO: &str = "MemTotal MemFree MemAvailable Buffers Cached SwapCached Active Inactive Active(anon) \
    Inactive(anon) Active(file) Inactive(file) Unevictable Mlocked SwapTotal SwapFree Dirty Writeback AnonPages Mapped \
    Shmem Slab SReclaimable SUnreclaim KernelStack PageTables CommitLimit Committed_AS VmallocTotal VmallocUsed \
    VmallocChunk CmaTotal CmaFree";
const KIB: f64 = 1024.0;

fn add(context: &mut Context, owner: Owner, name: &str, unit: &str, value: f64) {
    let Some(time) = context.time else { return context.skip("counter values with no time") };
    let track = context.builder.track(TrackKind::Counter, owner, name.as_bytes(), unit);
    context.builder.add_counter(track, time, value);
}

fn signed(value: Value) -> f64 {
    value.uint().cast_signed() as f64
}

pub(super) fn add_process_stats(stats: Fields, context: &mut Context) {
    for process in stats.every(process_stats::PROCESSES).map(Value::fields) {
        let owner =
            context.builder.process(process.get(process_counters::PID).int32(), context.time.unwrap_or(Time::UNKNOWN));
        for (number, value) in process {
            let name = match number {
                process_counters::VM_SIZE_KB => "mem.virt",
                process_counters::VM_RSS_KB => "mem.rss",
                process_counters::RSS_ANON_KB => "mem.rss.anon",
                process_counters::RSS_FILE_KB => "mem.rss.file",
                process_counters::RSS_SHMEM_KB => "mem.rss.shmem",
                process_counters::VM_SWAP_KB => "mem.swap",
                process_counters::VM_LOCKED_KB => "mem.locked",
                process_counters::VM_HWM_KB => "mem.rss.watermark",
                process_counters::OOM_SCORE_ADJ => {
                    add(context, owner, "oom_score_adj", "", signed(value));
                    continue;
                }
                process_counters::PID => continue,
                _ => {
                    context.skip("other statistics of processes");
                    continue;
                }
            };
            add(context, owner, name, "bytes", signed(value) * KIB);
        }
    }
}

pub(super) fn add_system_stats(stats: Fields, context: &mut Context) {
    for (cpu, kilohertz) in (0..).zip(stats.every(sys_stats::CPUFREQ_KHZ).flat_map(Value::varints)) {
        add(context, Owner::Cpu(cpu), "cpufreq", "kHz", kilohertz as f64);
    }
    for (number, value) in stats {
        let key = value.fields().get(meminfo::KEY).uint() as usize;
        match (number, key.checked_sub(1).and_then(|index| MEMINFO.split(' ').nth(index))) {
            (sys_stats::MEMINFO, Some(name)) => {
                add(context, Owner::System, name, "bytes", signed(value.fields().get(meminfo::VALUE)) * KIB);
            }
            (sys_stats::CPUFREQ_KHZ | sys_stats::COLLECTION_END_TIMESTAMP, _) => {}
            _ => context.skip("other statistics of the system"),
        }
    }
}

pub(super) fn add_battery(counters: Fields, context: &mut Context) {
    for (number, value) in counters {
        let mut add = |name, unit, value| add(context, Owner::System, name, unit, value);
        match number {
            battery::CHARGE_COUNTER_UAH => add("batt.charge_uah", "uAh", signed(value)),
            battery::CAPACITY_PERCENT => add("batt.capacity_pct", "%", f32::from_bits(value.uint() as u32).into()),
            battery::CURRENT_UA => add("batt.current_ua", "uA", signed(value)),
            battery::CURRENT_AVG_UA => add("batt.current.avg_ua", "uA", signed(value)),
            battery::VOLTAGE_UV => add("batt.voltage_uv", "uV", signed(value)),
            _ => {}
        }
    }
}

#[derive(Default)]
pub(super) struct Counters {
    /// The names of power rails.
    rails: HashMap<u64, String>,
}

impl Counters {
    pub fn add_power_rails(&mut self, rails: Fields, context: &mut Context) {
        for fields in rails.every(power_rails::RAIL_DESCRIPTOR).map(Value::fields) {
            self.rails
                .insert(fields.get(rail::INDEX).uint(), format!("power.{}_uws", fields.get(rail::RAIL_NAME).text()));
        }
        for fields in rails.every(power_rails::ENERGY_DATA).map(Value::fields) {
            if let Some(milliseconds) = fields.find_value(energy::TIMESTAMP_MS) {
                context.time =
                    Some(context.convert(builtin_clock::BOOTTIME, milliseconds.uint().saturating_mul(1_000_000)));
            }
            match self.rails.get(&fields.get(energy::INDEX).uint()) {
                Some(name) => add(context, Owner::System, name, "uWs", signed(fields.get(energy::ENERGY))),
                None => context.skip("values of power rails that have no name"),
            }
        }
    }
}
