//! One file to hand over.

use crate::{EXAMPLE, support::*};

/// A tar archive, with names that its own writer would refuse. A member with no content is a link to `/`.
fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_ustar();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        if content.is_empty() {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name("/").unwrap();
        }
        header.set_cksum();
        archive.append(&header, *content).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn a_packed_capture_reads_as_the_folder_does_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    sandbox.run("pack $ROOT/examples/capture -o bug").ok();
    assert_eq!(
        sandbox.run("run folded -i bug").ok().prints("checksum").out,
        sandbox.run(&format!("run folded {EXAMPLE}")).out
    );
    assert_eq!(sandbox.list("home/cache/unpacked"), [""; 0]);
    sandbox.run("pack $ROOT/examples/capture -o bug").ends(1, "--force");
}

#[test]
fn no_member_is_written_outside() {
    let sandbox = Sandbox::new();
    let through_link = format!("link{}", sandbox.path("escaped").display());
    let members =
        [("../../../../escaped", &b"x"[..]), ("link", b""), (&through_link, b"x"), ("bug/stacks", b"a;b 3\n")];
    sandbox.write("t", tar(&members)).run("run folded -i t").ends(0, "are not unpacked: 2 members").prints("a;b 3");
    assert!(!sandbox.path("escaped").exists());
}

#[test]
fn an_archive_must_hold_one_recording() {
    let sandbox = Sandbox::new();
    sandbox
        .write("t", tar(&[("one", b"a;b 3\n"), ("two", b"a;c 3\n")]))
        .run("run report -i t")
        .ends(1, "2 recordings (one, two)");
    sandbox.write("t", tar(&[("notes", b"hello\n")])).run("run report -i t").ends(1, "no recording in it");
}

#[test]
fn the_limit_on_expansion_applies() {
    let sandbox = Sandbox::new();
    sandbox.write("t", zstd::encode_all(&tar(&[("zeros", &vec![0; 200 << 20])])[..], 1).unwrap());
    sandbox.run("run report -i t").ends(1, "expand");
}
