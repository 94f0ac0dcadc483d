//! Finding the source of a class. A recording has only its package and its file's name, such as `com/shop/Cart.java`,
//! and a project keeps that some folders down, such as in `app/src/main/java`.

use super::inside;
use foldhash::HashMap;
use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex},
};
use tracehost_base::lock;

const EXTENSIONS: [&str; 4] = ["java", "kt", "scala", "groovy"];
/// How many files and folders of one tree are looked at. The current folder may be a home folder.
const MAX_ENTRIES: usize = 500_000;
/// How much of a file its `package` line is looked for in.
const HEAD_SIZE: u64 = 16 << 10;

/// A tree's source files by their names without extension, the shallowest first.
type Index = HashMap<String, Vec<PathBuf>>;

/// A page asks for hundreds of files, so each tree is walked once.
static INDEXES: LazyLock<Mutex<HashMap<PathBuf, Index>>> = LazyLock::new(Mutex::default);

fn stem(path: &Path) -> Option<&str> {
    let is_source = EXTENSIONS.iter().any(|known| path.extension().is_some_and(|own| own == *known));
    if is_source { path.file_stem()?.to_str() } else { None }
}

fn is_package_path(file: &str) -> bool {
    let is_name = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.contains(['\\', ':']);
    stem(Path::new(file)).is_some() && file.split('/').all(is_name)
}

fn index(folder: &Path) -> Index {
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries = walkdir::WalkDir::new(folder).same_file_system(true).into_iter().filter_entry(is_visible);
    let mut index = Index::default();
    for entry in entries.take(MAX_ENTRIES).flatten() {
        if let Some(stem) = stem(entry.path()) {
            index.entry(stem.into()).or_default().push(entry.path().into());
        }
    }
    for paths in index.values_mut() {
        paths.sort_by_cached_key(|path| (path.components().count(), path.clone()));
    }
    index
}

/// The package that a file declares, with slashes. Empty if it declares none.
fn declared_package(path: &Path) -> Option<String> {
    let mut head = Vec::new();
    File::open(path).ok()?.take(HEAD_SIZE).read_to_end(&mut head).ok()?;
    let text = tracehost_model::text::decode_lossy(&head);
    let declared = text.lines().find_map(|line| line.trim_start().strip_prefix("package ")).unwrap_or_default();
    Some(declared.trim_start().split([';', ' ']).next()?.replace('.', "/"))
}

/// Whether `path` only shares its name with `file`, as a project's `List.java` does with `java/util/List.java`.
pub(super) fn is_of_other_package(file: &str, path: &Path) -> bool {
    let Some((folders, _)) = file.rsplit_once('/') else { return false };
    let is_its_own = |package: String| !package.is_empty() && Path::new(folders).ends_with(package);
    is_package_path(file) && !path.ends_with(file) && !declared_package(path).is_some_and(is_its_own)
}

/// The file under `folder` that has this name and is in this package. Kotlin's files need not lie in their packages'
/// folders, so it goes by what they declare. A flight recording does not tell the language, so any will do.
pub(super) fn find(file: &str, folder: &Path) -> Option<PathBuf> {
    if !is_package_path(file) {
        return None;
    }
    let name = stem(Path::new(file))?;
    let package = file.rsplit_once('/').map_or("", |(package, _)| package);
    let folder = folder.canonicalize().ok()?;
    let mut indexes = lock(&INDEXES);
    let index = indexes.entry(folder.clone()).or_insert_with(|| index(&folder));
    // The functions at the top of Cart.kt are in the class CartKt.
    let names = [Some(name), name.strip_suffix("Kt")].into_iter().flatten();
    let mut allowed = names.filter_map(|name| index.get(name)).flatten().filter_map(|path| inside(&folder, path));
    allowed.find(|path| {
        (!package.is_empty() && path.ends_with(file)) || declared_package(path).as_deref() == Some(package)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn a_class_is_found_by_its_package_however_deep_it_lies() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for (file, text) in [
            ("app/src/main/java/com/shop/Cart.java", "// Ours.\npackage com.shop;\n"),
            ("app/src/main/java/com/shop/List.java", "package com.shop;\n"),
            ("lib/kotlin/Prices.kt", "package com.shop.prices\r\n"),
            ("tools/Main.java", "class Main {}\n"),
            (".hidden/Secret.java", ""),
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), text).unwrap();
        }
        for (file, expected) in [
            ("com/shop/Cart.java", "app/src/main/java/com/shop/Cart.java"),
            ("com/shop/prices/Prices.kt", "lib/kotlin/Prices.kt"),
            ("com/shop/prices/PricesKt.java", "lib/kotlin/Prices.kt"),
            ("Main.java", "tools/Main.java"),
        ] {
            assert_eq!(find(file, &root), Some(root.join(expected)));
        }
        for file in ["java/util/List.java", "Cart.java", "other/Main.java", "Secret.java", "../tools/Main.java"] {
            assert_eq!(find(file, &root), None, "{file}");
        }
        let list = root.join("app/src/main/java/com/shop/List.java");
        assert!(is_of_other_package("java/util/List.java", &list));
        for file in ["List.java", "com/shop/List.java", "elsewhere/com/shop/List.java"] {
            assert!(!is_of_other_package(file, &list), "{file}");
        }
    }
}
