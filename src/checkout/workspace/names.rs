//! Gives each file one name, also when forks went on in copies of its folder.

use crate::text::paths::{joined, plain, relative_to};

/// Turns the paths of a log into the names of files.
#[derive(Clone, Default)]
pub(super) struct PathNames {
    /// The checkouts in which forks went on.
    pub(super) copies: Vec<FolderCopy>,
}

/// A folder that stands for another.
#[derive(Clone)]
pub(super) struct FolderCopy {
    pub(super) copy: String,
    pub(super) original: String,
}

impl PathNames {
    /// `path` in its plain form, and in the original folder if it lies in a copy.
    pub(super) fn canonical(&self, path: &str) -> String {
        let path = plain(path);
        let in_original =
            |it: &FolderCopy| Some(joined(Some(&it.original), relative_to(&it.copy, &path)?));
        self.copies.iter().rev().find_map(in_original).unwrap_or(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_paths_of_one_file_give_one_name() {
        let copies = vec![FolderCopy { copy: "/try".into(), original: "/p".into() }];
        let names = PathNames { copies };
        for path in ["/p/a/b", "/p//a/./b", "/p/x/../a/b", "/try/a/b"] {
            assert_eq!(names.canonical(path), "/p/a/b");
        }
        assert_eq!(names.canonical("/trying/a"), "/trying/a");
        assert_eq!(names.canonical(r"c:\p\a"), "C:/p/a");
        assert_eq!(names.canonical("../../a"), "../../a");
    }
}
