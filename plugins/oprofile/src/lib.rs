//! `oprofile`: drives opcontrol ([`device`]), decodes its sessions ([`session`]) and reports them ([`report`]).

mod device;
mod report;
mod session;

use device::Opcontrol;
use std::collections::BTreeMap;
use tracehost_sdk::{Check, Collector, Command, Decoder, Doctor, Exporter, Result, context, output, rows};

pub(crate) struct Oprofile(Opcontrol);
tracehost_sdk::plugin!(Oprofile: collector, decoder, exporter, command, doctor);

impl Collector for Oprofile {
    type Options = device::Options;

    fn prepare(options: device::Options) -> Result<Self> {
        let opcontrol = Opcontrol::find(options)?;
        // These run last first: the daemon ends, and then its samples are cleared.
        opcontrol.on_restore("--reset")?;
        opcontrol.on_restore("--shutdown")?;
        context::debug(&opcontrol.setup()?);
        Ok(Self(opcontrol))
    }

    fn start(&mut self) -> Result {
        self.0.run(&["--start", "--status"]).map(drop)
    }

    fn stop(&mut self) -> Result {
        self.0.run(&["--stop", "--status"]).map(drop)
    }

    fn fetch(&mut self) -> Result {
        self.0.import()
    }
}

impl Command for Oprofile {
    type Options = device::Options;

    fn run(subcommand: &str, options: device::Options) -> Result {
        let opcontrol = Opcontrol::find(options)?;
        let said = match subcommand {
            "import" => return opcontrol.import(),
            "setup" => opcontrol.setup(),
            "start" | "stop" => opcontrol.run(&[&format!("--{subcommand}"), "--status"]),
            _ => opcontrol.run(&[&format!("--{subcommand}")]),
        };
        context::print(&said?);
        Ok(())
    }
}

impl Doctor for Oprofile {
    fn examine() -> Result<Vec<Check>> {
        Ok(vec![device::check()?])
    }
}

impl Decoder for Oprofile {
    fn decode() -> Result {
        let mut images = BTreeMap::new();
        let mut image_id = |image: &session::Image| {
            *images.entry(image.clone()).or_insert_with(|| rows::add_image(&image.path, image.addressing, &[]))
        };
        // Call graph files hold pairs, from which no stack can be told. Only `oprofile report -c` shows them.
        for file in session::read(rows::warn)?.into_iter().filter(|file| file.callee.is_none()) {
            let [pid, tid, cpu] = file.place;
            let image = image_id(&file.image);
            let event = rows::add_event(&file.event.name, "count");
            let thread =
                rows::add_thread(pid.map_or(-1, |id| id as i32), tid.map_or(-1, |id| id as i32), file.app.name());
            let sample = |count: &session::Count| rows::Sample {
                time: None,
                event,
                thread,
                cpu,
                stack: vec![rows::Location { image, address: count.key }],
                count: count.samples,
                period: file.event.count.max(1),
            };
            for counts in file.counts.chunks(4096) {
                rows::add_samples(&counts.iter().map(sample).collect::<Vec<_>>())?;
            }
        }
        Ok(())
    }
}

impl Exporter for Oprofile {
    type Options = report::Options;

    fn export(options: report::Options) -> Result {
        // The decoder has told of damaged files already.
        output::write(report::render(&session::read(|_| {})?, &options)?.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    /// A layout unlike any real one: big-endian, with its fields in another order.
    const ABI: &str = "little_endian 0\r\nsizeof_u32 4\nsizeof_double 8\nsizeof_odb_node_nr_t 2\nsizeof_odb_key_t 8\nsizeof_odb_value_t 4\n\
        sizeof_struct_opd_header 24\nsizeof_odb_descr_t 4\nsizeof_odb_node_t 12\noffsetof_header_version 0\noffsetof_header_magic 4\n\
        offsetof_header_cpu_type 8\noffsetof_header_is_kernel 12\noffsetof_header_cpu_speed 16\noffsetof_descr_size 2\n\
        offsetof_descr_current_size 0\noffsetof_node_value 0\noffsetof_node_key 4";

    fn file(version: u8, count: u8) -> Vec<u8> {
        [
            &[0, 0, 0, version][..],
            b"DAE\n",
            &[0; 16],
            &[0, 2, 0, 2],
            &[0; 12],
            &[0, 0, 0, count],
            &0x1234u64.to_be_bytes(),
        ]
        .concat()
    }

    fn session() -> Harness {
        let path = |name: &str| format!("raw_samples/current/{{root}}/bin/a/{{dep}}/{{root}}/lib/b.so/{name}");
        Harness::default()
            .artifact("abi", ABI)
            .artifact(&path("CYCLES.100.0.5.6.1"), file(0x13, 7))
            .artifact(&path("CYCLES.100.0.5.8.0"), file(0x12, 1))
            .artifact(&path("MISSES.10.0.all.all.all"), file(0x11, 2))
            .artifact(&path("BROKEN.10.0.all.all.all"), &file(0x11, 2)[..45])
            .artifact("raw_samples/oprofiled.log", "text")
    }

    #[test]
    fn files_are_decoded_by_their_abi_and_a_damaged_one_is_named() {
        let seen = session().decode::<Oprofile>();
        let rows: Vec<_> = seen
            .samples
            .iter()
            .map(|s| (&*seen.added[s.event as usize], s.cpu, s.stack[0].address, s.count, s.period))
            .collect();
        assert_eq!(
            rows,
            [("CYCLES", Some(1), 0x1234, 7, 100), ("CYCLES", Some(0), 0x1234, 1, 100), ("MISSES", None, 0x1234, 2, 10)]
        );
        assert!(matches!(&seen.messages[..], [only] if only.contains("BROKEN.10")), "{:?}", seen.messages);
    }

    #[test]
    fn each_event_has_a_column_and_threads_are_merged() {
        assert!(
            session()
                .export::<Oprofile>(Default::default())
                .text()
                .ends_with("\t        8 100.000         2 100.000 b.so\n")
        );
    }
}
