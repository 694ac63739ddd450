//! Which step wrote each line of a file.
