//! Locks and atomic writes, which several crates need. This crate knows nothing of profiling.

use std::{
    fs::{self, File},
    io,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// Locks a mutex, even if a thread panicked while it held it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The folder that holds `path`. For a bare name that is `.`.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Writes a file, and the folders above it, so that it appears whole. Of several writers that race, any may win.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let attempt = || {
        fs::create_dir_all(parent(path))?;
        // tempfile's own files are private, and these get the user's usual mode.
        let mut file =
            tempfile::Builder::new().prefix(".tracehost").make_in(parent(path), |path| File::create_new(path))?;
        write(file.as_file_mut())?;
        file.persist(path)?;
        Ok(())
    };
    attempt()
        .map_err(|error: io::Error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display())))
}

/// Waits until no other process has `folder` locked. The lock lasts as long as the result.
/// None: the folder is missing, or its file system cannot lock it.
pub fn lock_folder(folder: &Path) -> Option<File> {
    let file = if cfg!(windows) { File::create(folder.join(".tracehost-busy")) } else { File::open(folder) }.ok()?;
    file.lock().ok()?;
    Some(file)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn a_write_that_fails_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("deep/file");
        write_whole(&path, |file| file.write_all(b"old")).unwrap();
        let failed = write_whole(&path, |file| file.write_all(b"new").and(Err(io::Error::other("no room"))));
        assert!(failed.unwrap_err().to_string().ends_with("file: no room"));
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(parent(&path)).unwrap().count(), 1);
    }
}
