//! Who may read what tracehost writes. Every file and folder of the host is made through [`Access`].

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io,
    path::Path,
};

/// Who may read a file or a folder. On Windows, that is left to the folder above it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Its owner alone, from the moment that it is made.
    Private,
    /// Whoever the user's umask allows.
    Usual,
}

impl Access {
    /// The access that is right for something made from what lies at `path`: usual only if everyone may read that.
    pub fn of(path: &Path) -> Self {
        match fs::metadata(path) {
            Ok(found) if system::is_public(&found) => Self::Usual,
            _ => Self::Private,
        }
    }

    /// The access that is right at `place` for something made from what lies at `origin`. A closed folder above
    /// `origin` makes it private, unless that folder hides `place` too. Both paths are real ones.
    pub fn beside(origin: &Path, place: &Path) -> Self {
        let mut folders = origin.ancestors().skip(1).take_while(|folder| !place.starts_with(folder));
        let is_closed = |folder: &Path| fs::metadata(folder).is_ok_and(|found| !system::is_passable(&found));
        if folders.any(is_closed) { Self::Private } else { Self::Usual }
    }

    /// The access that is right for a copy of an open file.
    pub fn of_file(file: &File) -> Self {
        match file.metadata() {
            Ok(found) if system::is_public(&found) => Self::Usual,
            _ => Self::Private,
        }
    }

    /// The stricter of the two.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        if self == Self::Private { self } else { other }
    }

    /// Options that give a new file this access.
    pub fn options(self) -> OpenOptions {
        let mut options = File::options();
        #[cfg(unix)]
        if self == Self::Private {
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        }
        options.write(true);
        options
    }

    /// Makes a file, or empties the one that is there.
    pub fn create(self, path: &Path) -> io::Result<File> {
        self.options().create(true).truncate(true).open(path)
    }

    /// Makes a file that must not exist yet.
    pub fn create_new(self, path: &Path) -> io::Result<File> {
        self.options().read(true).create_new(true).open(path)
    }

    fn folder_builder(self) -> DirBuilder {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        if self == Self::Private {
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        }
        builder.recursive(false);
        builder
    }

    /// Makes a folder that must not exist yet.
    pub fn create_folder(self, path: &Path) -> io::Result<()> {
        self.folder_builder().create(path)
    }

    /// Makes a folder and those above it, unless they exist.
    pub fn create_folders(self, path: &Path) -> io::Result<()> {
        self.folder_builder().recursive(true).create(path)
    }
}

/// Whether nobody but its owner has any right to what lies at `path`.
pub fn is_private(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| system::is_private(&found))
}

/// Takes away all rights to an existing file or folder but its owner's.
pub fn make_private(path: &Path) -> io::Result<()> {
    let found = fs::metadata(path)?;
    if system::is_private(&found) { Ok(()) } else { fs::set_permissions(path, system::owners_part(&found)) }
}

/// Gives a private file a second name. A link shares its file's mode, so one that others may read is refused.
pub fn link_private(from: &Path, to: &Path) -> io::Result<()> {
    if !is_private(from) {
        return Err(io::Error::other("others may read it"));
    }
    Access::Private.create_folders(crate::parent(to))?;
    fs::hard_link(from, to)
}

/// Gives a file that root has just made to the user who ran `sudo`, who could not open a private one otherwise.
pub fn hand_to_sudo_user(path: &Path) -> io::Result<()> {
    system::hand_to_sudo_user(path)
}

#[cfg(unix)]
mod system {
    use std::{
        fs::{self, Metadata, Permissions},
        io,
        os::unix::fs::{MetadataExt, PermissionsExt},
        path::Path,
    };

    pub fn is_public(found: &Metadata) -> bool {
        let needed = if found.is_dir() { 0o005 } else { 0o004 };
        found.mode() & needed == needed
    }

    pub fn is_passable(folder: &Metadata) -> bool {
        folder.mode() & 0o001 != 0
    }

    pub fn is_private(found: &Metadata) -> bool {
        found.mode() & 0o077 == 0
    }

    pub fn owners_part(found: &Metadata) -> Permissions {
        Permissions::from_mode(found.mode() & 0o700)
    }

    pub fn hand_to_sudo_user(path: &Path) -> io::Result<()> {
        let id = |name| std::env::var(name).ok()?.parse().ok();
        match id("SUDO_UID") {
            Some(user) if fs::symlink_metadata(path)?.uid() == 0 => {
                std::os::unix::fs::lchown(path, Some(user), id("SUDO_GID"))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(not(unix))]
mod system {
    use std::{
        fs::{Metadata, Permissions},
        io,
        path::Path,
    };

    pub fn is_public(_: &Metadata) -> bool {
        true
    }

    pub fn is_passable(_: &Metadata) -> bool {
        true
    }

    pub fn is_private(_: &Metadata) -> bool {
        true
    }

    pub fn owners_part(found: &Metadata) -> Permissions {
        found.permissions()
    }

    pub fn hand_to_sudo_user(_: &Path) -> io::Result<()> {
        Ok(())
    }
}
