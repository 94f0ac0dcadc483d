//! Finding the files of the program that is to be probed.

use crate::{Command, Host, fetch::Fetcher};
use std::{
    ffi::OsString,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};
use tempfile::TempDir;
use tracehost_model::{Addressing, Builder, FileRange, Module, ModuleId, ModuleKind};
use tracehost_runtime::{PlanProbes, ProbeScope};
use tracehost_symbols::{Binaries, CodeFile, Elf, ProbePlan, ProbeRequest, plan_probes};
use tracehost_target::{STEP_LIMIT, Spec, Target};

type Result<T> = std::result::Result<T, String>;

/// Prints the real path of each argument that is an executable file.
const EXECUTABLES: &str = r#"for word; do [ -f "$word" ] && [ -x "$word" ] && readlink -f -- "$word"; done; true"#;
/// The kernel reads no more of a script's first line.
const MAX_FIRST_LINE: u64 = 256;

/// Plans probes for one recording.
pub(crate) struct ProbePlanner {
    /// The command, and its baseline.
    commands: Vec<Vec<OsString>>,
    binaries: Binaries,
}

impl ProbePlanner {
    pub fn new(host: &Host, command: &Command) -> anyhow::Result<Self> {
        let fetcher = Fetcher::new(host.binary_store(), host.settings.offline, host.ui.clone(), None);
        let commands = command.by_side().into_iter().map(<[OsString]>::to_vec).collect();
        Ok(Self { commands, binaries: Binaries::new(host.places()?, Some(Arc::new(fetcher))) })
    }
}

/// A file of the target, on this machine.
struct Found {
    name: String,
    path: String,
    copy: PathBuf,
    elf: Elf,
}

struct Search<'a> {
    device: &'a Arc<dyn Target>,
    folder: TempDir,
    /// How many files have been copied there.
    copies: usize,
    found: Vec<Found>,
}

fn lines_of(device: &dyn Target, argv: &[&str]) -> Result<Vec<String>> {
    let argv: Vec<String> = argv.iter().map(|word| word.to_string()).collect();
    let output = device.run(&argv, STEP_LIMIT, None).map_err(|error| error.to_string())?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect())
}

/// The path in a loader's line `libc.so.6 => /lib/libc.so.6 (0x7f00)`.
fn library_in(line: &str) -> Option<&str> {
    let (library, _address) = line.trim().rsplit_once(" (0x")?;
    let path = library.split_once(" => ").map_or(library, |(_, path)| path);
    path.contains('/').then_some(path)
}

/// The words of a script's `#!` line.
fn interpreter_of(script: &FileRange) -> Option<Vec<String>> {
    let start = script.slice(0, MAX_FIRST_LINE).to_vec().ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    Some(line.lines().next()?.split_whitespace().map(String::from).collect())
}

impl Search<'_> {
    /// A file's bytes. Only root may open some, so they are read by a program.
    fn copy(&mut self, path: &str) -> Result<(PathBuf, FileRange)> {
        if self.device.spec() == Spec::Local
            && let Ok(file) = FileRange::open(Path::new(path))
        {
            return Ok((path.into(), file));
        }
        self.copies += 1;
        let copy = self.folder.path().join(self.copies.to_string());
        let read = || -> anyhow::Result<FileRange> {
            let argv = ["cat".into(), path.into()];
            self.device
                .run(&argv, 10 * STEP_LIMIT, Some(Box::new(File::create(&copy)?)))?
                .checked(|| "read it".into())?;
            Ok(FileRange::open(&copy)?)
        };
        let file = read().map_err(|error| format!("{path} on {}: {error}", self.device.spec()))?;
        Ok((copy, file))
    }

    /// Adds a file if it is an ELF file, and gives its bytes if it is not.
    fn add(&mut self, path: &str, name: &str) -> Result<Option<FileRange>> {
        if self.found.iter().any(|known| known.name == name) {
            return Ok(None);
        }
        let (copy, file) = self.copy(path)?;
        let Some(elf) = Elf::open(file.clone()) else { return Ok(Some(file)) };
        self.found.push(Found { name: name.into(), path: path.into(), copy, elf });
        Ok(None)
    }

    fn real_paths(&self, paths: &[String]) -> Result<Vec<String>> {
        self.device.resolve(paths).map_err(|error| error.to_string())
    }

    /// Adds a command's program and the programs that its words name, as `./app` in `taskset 1 ./app`. For a script,
    /// it gives the command of its interpreter.
    fn add_programs(&mut self, argv: &[String]) -> Result<Option<Vec<String>>> {
        let user = self.device.without_root();
        let mut words = Vec::new();
        for (position, word) in argv.iter().enumerate() {
            let is_program = position == 0 || (argv[0].ends_with("/env") && !word.starts_with('-'));
            if is_program {
                words.extend(user.which(word.as_ref()).map_err(|error| error.to_string())?);
            } else if word.contains('/') {
                words.push(word.clone());
            }
        }
        let script = ["sh", "-c", EXECUTABLES, "sh"].into_iter().chain(words.iter().map(String::as_str));
        let mut interpreter = None;
        for path in lines_of(&*user, &script.collect::<Vec<_>>())? {
            let other = self.add(&path, &path)?;
            interpreter = interpreter.or_else(|| interpreter_of(&other?));
        }
        Ok(interpreter)
    }

    /// Adds the libraries that the files so far are linked with. Their loader lists those, and runs none of their code.
    fn add_libraries(&mut self) -> Result<()> {
        let any_loader = self.found.iter().find_map(|file| file.elf.loader());
        let mut listed = Vec::new();
        for file in &self.found {
            let is_library = file.name.contains(".so");
            if let Some(loader) = file.elf.loader().or(if is_library { any_loader.clone() } else { None }) {
                listed.extend(lines_of(&*self.device.without_root(), &[&loader, "--list", &file.path])?);
            }
        }
        let libraries: Vec<String> = listed.iter().filter_map(|line| library_in(line)).map(String::from).collect();
        for path in self.real_paths(&libraries)? {
            self.add(&path, &path)?;
        }
        Ok(())
    }

    fn add_mapped(&mut self, pids: &[u32]) -> Result<()> {
        let agent = self.device.agent().map_err(|error| error.to_string())?;
        let list = pids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let lines = lines_of(&**self.device, &[&agent, "code-files", &list])?;
        let mut files = lines.iter().filter_map(|line| line.split_once(' ')).peekable();
        if files.peek().is_none() {
            return Err(format!("no process {list} runs on {}", self.device.spec()));
        }
        files.try_for_each(|(path, name)| self.add(path, name).map(drop))
    }

    fn add_command(&mut self, argv: &[OsString]) -> Result<()> {
        let argv: Vec<String> = argv.iter().map(|word| word.to_string_lossy().into()).collect();
        if let Some(interpreter) = self.add_programs(&argv)? {
            self.add_programs(&interpreter)?;
        }
        if self.found.is_empty() {
            return Err(format!("`{}` is no program on {}", argv[0], self.device.spec()));
        }
        Ok(())
    }
}

impl PlanProbes for ProbePlanner {
    fn plan(&self, device: &Arc<dyn Target>, scope: &ProbeScope, request: &ProbeRequest) -> Result<ProbePlan> {
        let folder = tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let mut search = Search { device, folder, copies: 0, found: Vec::new() };
        if scope.pids.is_empty() {
            self.commands.iter().try_for_each(|argv| search.add_command(argv))?;
        } else {
            search.add_mapped(&scope.pids)?;
        }
        let mapped = if scope.pids.is_empty() { 0 } else { search.found.len() };
        let with_folder = |file: &String| if file.contains('/') { file.clone() } else { format!("./{file}") };
        let named = search.real_paths(&scope.files.iter().map(with_folder).collect::<Vec<_>>())?;
        for path in &named {
            if search.add(path, path)?.is_some() {
                return Err(format!("{path} is neither a program nor a library"));
            }
        }
        if search.found.len() > mapped {
            search.add_libraries()?;
        }
        let source = Builder::default().begin_source("");
        let mut files = Vec::new();
        for (index, Found { name, path, copy, elf }) in search.found.into_iter().enumerate() {
            let module = Module {
                build_id: elf.build_id,
                ..Module::new(source, &name, ModuleKind::Native, Addressing::FileOffset)
            };
            let id = ModuleId(index as u32);
            self.binaries.set_file(id, copy);
            let is_searched = named.is_empty() || named.contains(&name);
            files.push(CodeFile { binary: self.binaries.get(id, &module, 0), name, path, is_searched });
        }
        plan_probes(&files, request)
    }
}

#[cfg(test)]
mod tests {
    use super::library_in;

    #[test]
    fn only_the_files_in_a_loaders_list_are_libraries() {
        let lines = [
            "\tlinux-vdso.so.1 (0x00007ffc)",
            "\tlibc.so.6 => /opt/my libs/libc.so.6 (0x00007f00)",
            "\tlibgone.so => not found",
            "\t/lib64/ld-linux-x86-64.so.2 (0x00007f10)",
        ];
        assert_eq!(
            lines.map(library_in),
            [None, Some("/opt/my libs/libc.so.6"), None, Some("/lib64/ld-linux-x86-64.so.2")]
        );
    }
}
