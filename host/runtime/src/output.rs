//! An exporter's output, which appears whole or not at all.

use flate2::{Compression, write::GzEncoder};
use std::{
    fs::{self, File},
    io::{self, IsTerminal, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{SyncSender, sync_channel},
    },
    thread::JoinHandle,
};
use tracehost_base::{Access, TempFile, TempFolder, hand_to_sudo_user, make_private, parent, uninterrupted};
use tracehost_model::{FileRange, text};

/// Where the user wants an output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Destination {
    /// Standard output.
    Stdout,
    /// One file.
    File(PathBuf),
    /// A folder of files.
    Folder(PathBuf),
}

enum Stream {
    /// With a thread, from its first large write on.
    File(File, Background),
    /// A pipe or a device, which cannot seek.
    Pipe(Box<dyn Write + Send>),
    /// Text only, with whatever a terminal would obey escaped. Holds the start of a character that was cut.
    Terminal(Vec<u8>),
    Gzip(Background),
}

/// A thread that writes, so that the plugin need not wait.
struct Background(Option<(SyncSender<Vec<u8>>, Writer)>);
type Writer = JoinHandle<io::Result<()>>;

impl Background {
    fn start<W: Write + Send + 'static>(mut sink: W, finish: fn(W) -> io::Result<()>) -> Self {
        let (sender, blocks) = sync_channel::<Vec<u8>>(8);
        let write = move || {
            for block in blocks {
                sink.write_all(&block)?;
            }
            finish(sink)
        };
        Self(Some((sender, std::thread::spawn(write))))
    }

    fn write(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        if self.0.as_ref().is_some_and(|(sender, _)| sender.send(bytes).is_ok()) {
            Ok(())
        } else {
            self.wait().and(Err(io::Error::other("the file is closed")))
        }
    }

    /// Lets it write what it has, and end.
    fn wait(&mut self) -> io::Result<()> {
        let Some((sender, thread)) = self.0.take() else { return Ok(()) };
        drop(sender);
        thread.join().unwrap_or_else(|_| Err(io::Error::other("writing failed")))
    }
}

/// Called just before what exists at a path is replaced. An error keeps it.
pub type Replacing = Box<dyn Fn(&Path) -> io::Result<()> + Send>;

/// An output being written. Dropping it before [`Output::commit`] leaves nothing behind.
pub struct Output {
    /// Where it goes.
    pub destination: Destination,
    /// Whether the reader of standard output went away, as `head` does.
    pipe_closed: bool,
    /// Whether it has appeared.
    pub committed: bool,
    /// How many bytes have been written.
    pub written: Arc<AtomicU64>,
    /// Who may read it. It holds from the first write on.
    pub access: Access,
    replacing: Replacing,
    /// The first write that failed. The output is then cut short, whatever the plugin goes on to say.
    failure: Option<String>,
    streams: Vec<Option<Stream>>,
    file: Option<TempFile>,
    folder: Option<TempFolder>,
}

/// Whether the path is something like /dev/null or a named pipe, which is written to and never replaced.
fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir()) || path == Path::new("/dev/stdout")
}

/// Moves the folder `new` to `path`. What was there is removed only once the new one is in place.
pub fn replace_folder(new: &Path, path: &Path) -> io::Result<()> {
    if fs::symlink_metadata(path).is_err() {
        return fs::rename(new, path);
    }
    let aside = TempFolder::new(parent(path))?;
    let old = aside.path().join("old");
    uninterrupted(|| {
        fs::rename(path, &old)?;
        fs::rename(new, path).or_else(|error| fs::rename(&old, path).and(Err(error)))
    })
}

impl Destination {
    /// Its path, unless it is standard output.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Stdout => None,
            Self::File(path) | Self::Folder(path) => Some(path),
        }
    }

    /// The path that a new file or folder is put at. None: it is only written to, as a pipe or a device is.
    pub fn place(&self) -> Option<&Path> {
        self.path().filter(|path| !is_special(path))
    }
}

impl Stream {
    fn write(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        match self {
            Self::File(file, Background(None)) if bytes.len() < 64 << 10 => file.write_all(&bytes),
            Self::File(file, thread) => {
                if thread.0.is_none() {
                    *thread = Background::start(file.try_clone()?, |_| Ok(()));
                }
                thread.write(bytes)
            }
            Self::Pipe(pipe) => pipe.write_all(&bytes),
            Self::Terminal(pending) => {
                pending.extend(bytes);
                let cut = str::from_utf8(pending).err().filter(|error| error.error_len().is_none());
                let whole: Vec<u8> = pending.drain(..cut.map_or(pending.len(), |cut| cut.valid_up_to())).collect();
                io::stdout().write_all(text::printable(&String::from_utf8_lossy(&whole)).as_bytes())
            }
            Self::Gzip(thread) => thread.write(bytes),
        }
    }

    fn close(&mut self) -> io::Result<()> {
        match self {
            Self::File(_, thread) | Self::Gzip(thread) => thread.wait(),
            Self::Pipe(pipe) => pipe.flush(),
            Self::Terminal(_) => io::stdout().flush(),
        }
    }
}

/// Standard output without the line buffering, which would search every block for newlines.
fn raw_stdout() -> io::Result<Box<dyn Write + Send>> {
    #[cfg(unix)]
    return Ok(Box::new(File::from(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?)));
    #[cfg(not(unix))]
    Ok(Box::new(io::stdout()))
}

impl Output {
    /// `destination` must not be a symbolic link, which would be replaced.
    pub fn new(destination: Destination, access: Access, replacing: Replacing) -> Self {
        Self {
            destination,
            pipe_closed: false,
            committed: false,
            written: Arc::default(),
            access,
            replacing,
            failure: None,
            streams: Vec::new(),
            file: None,
            folder: None,
        }
    }

    /// Whether an exporter's error says only that the reader of its output has gone away.
    pub fn is_closed_pipe(&self, error: &str) -> bool {
        self.pipe_closed && self.failure.as_ref().is_some_and(|failure| error.contains(failure))
    }

    /// Runs an operation, and names the output in its error.
    pub(crate) fn attempt<T>(&mut self, operation: impl FnOnce(&mut Self) -> io::Result<T>) -> Result<T, String> {
        operation(self).map_err(|error| {
            self.pipe_closed |= error.kind() == io::ErrorKind::BrokenPipe;
            let place = self.destination.path().map_or("to standard output".into(), |path| path.display().to_string());
            self.failure.get_or_insert(format!("cannot write {place}: {error}")).clone()
        })
    }

    pub(crate) fn create(&mut self, name: Option<&str>) -> io::Result<usize> {
        let stream = match (&self.destination, name) {
            _ if self.committed => return Err(io::Error::other("it is finished already")),
            (Destination::Folder(path), Some(name)) => {
                let relative = tracehost_manifest::guard::output_path(name).map_err(io::Error::other)?;
                let folder = match &self.folder {
                    Some(folder) => folder,
                    None => self.folder.insert(TempFolder::new(parent(path))?),
                };
                let file = folder.path().join("new").join(relative);
                self.access.create_folders(parent(&file))?;
                Stream::File(self.access.create_new(&file)?, Background(None))
            }
            (Destination::Folder(_), None) => {
                return Err(io::Error::other("it is a folder, so each file needs a path"));
            }
            _ if name.is_some() || !self.streams.is_empty() => {
                return Err(io::Error::other("it is one file, and the plugin asked for another"));
            }
            (Destination::Stdout, _) if io::stdout().is_terminal() => Stream::Terminal(Vec::new()),
            (Destination::Stdout, _) => Stream::Pipe(raw_stdout()?),
            (Destination::File(path), _) if is_special(path) => {
                Stream::Pipe(Box::new(File::options().append(true).open(path)?))
            }
            (Destination::File(path), _) => {
                let temporary = self.file.insert(TempFile::new(parent(path), self.access)?);
                Stream::File(temporary.file.try_clone()?, Background(None))
            }
        };
        self.streams.push(Some(stream));
        Ok(self.streams.len() - 1)
    }

    fn stream(&mut self, index: usize) -> io::Result<&mut Stream> {
        self.streams.get_mut(index).and_then(Option::as_mut).ok_or_else(|| io::Error::other("the file is closed"))
    }

    pub(crate) fn gzip(&mut self, index: usize, level: u8) -> io::Result<()> {
        let sink: Box<dyn Write + Send> = match self.streams.get_mut(index).and_then(Option::take) {
            Some(Stream::File(file, Background(None))) => Box::new(file),
            Some(Stream::Pipe(pipe)) => pipe,
            _ => return Err(io::Error::other("compressed data is not written to a terminal, nor after other data")),
        };
        let encoder = GzEncoder::new(sink, Compression::new(level.clamp(1, 9).into()));
        self.streams[index] = Some(Stream::Gzip(Background::start(encoder, |encoder| encoder.finish()?.flush())));
        Ok(())
    }

    pub(crate) fn write(&mut self, index: usize, bytes: Vec<u8>) -> io::Result<()> {
        self.written.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.stream(index)?.write(bytes)
    }

    pub(crate) fn is_seekable(&mut self, index: usize) -> bool {
        matches!(self.stream(index), Ok(Stream::File(..)))
    }

    pub(crate) fn overwrite(&mut self, index: usize, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let Stream::File(file, thread) = self.stream(index)? else { return Err(io::Error::other("it cannot seek")) };
        thread.wait()?;
        let end = file.stream_position()?;
        if offset.saturating_add(bytes.len() as u64) > end {
            return Err(io::Error::other("only what was written can be overwritten"));
        }
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)?;
        file.seek(SeekFrom::Start(end)).map(drop)
    }

    pub(crate) fn copy(&mut self, index: usize, range: &FileRange) -> io::Result<()> {
        let copied = match self.stream(index)? {
            // From file to file, this has the kernel do the copying.
            Stream::File(file, thread) => thread
                .wait()
                .and_then(|()| (&*range.file).seek(SeekFrom::Start(range.offset)))
                .and_then(|_| io::copy(&mut (&*range.file).take(range.length), file))?,
            stream => (0..range.length).step_by(1 << 20).try_fold(0, |copied, offset| {
                let block = range.slice(offset, 1 << 20).to_vec()?;
                let copied = copied + block.len() as u64;
                stream.write(block).map(|()| copied)
            })?,
        };
        if copied == range.length { Ok(()) } else { Err(io::Error::other("an input shrank while it was being copied")) }
    }

    /// Call it before a binary or a source file can get into the output, which is then as private as that file.
    pub(crate) fn restrict(&mut self, access: Access) {
        self.access = self.access.and(access);
        if let Some(file) = &self.file
            && self.access == Access::Private
        {
            // Some file systems have no modes.
            drop(make_private(file.path()));
        }
    }

    pub(crate) fn close(&mut self, index: usize) -> io::Result<()> {
        match self.streams.get_mut(index).and_then(Option::take) {
            Some(mut stream) => stream.close(),
            None => Ok(()),
        }
    }

    /// Makes the output appear.
    pub fn commit(&mut self) -> Result<(), String> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.attempt(|output| {
            for index in 0..output.streams.len() {
                output.close(index)?;
            }
            output.put_in_place()?;
            output.committed = !output.streams.is_empty();
            Ok(())
        })
    }

    /// Makes a finished file or folder private, if it is to be.
    fn settle_access(&self, root: &Path) -> io::Result<()> {
        if self.access == Access::Usual {
            return Ok(());
        }
        for entry in walkdir::WalkDir::new(root).contents_first(true) {
            let entry = entry?;
            // Some file systems have neither modes nor owners.
            drop(make_private(entry.path()));
            drop(hand_to_sudo_user(entry.path()));
        }
        Ok(())
    }

    fn put_in_place(&mut self) -> io::Result<()> {
        let Some(path) = self.destination.path() else { return Ok(()) };
        let old = fs::symlink_metadata(path).ok();
        if let Some(file) = self.file.take() {
            self.settle_access(file.path())?;
            let Some(old) = old else { return file.persist_new(path) };
            (self.replacing)(path)?;
            if self.access == Access::Usual {
                // A file that the user made private stays so.
                fs::set_permissions(file.path(), old.permissions())?;
            }
            file.persist(path)?;
        } else if let Some(folder) = self.folder.take() {
            let new = folder.path().join("new");
            if old.is_some() {
                (self.replacing)(path)?;
            }
            self.settle_access(&new)?;
            replace_folder(&new, path)?;
        }
        Ok(())
    }
}
