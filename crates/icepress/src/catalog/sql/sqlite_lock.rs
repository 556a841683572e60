//! Locks an SQLite file against another copy of SQLite in this very process, such as Python's or a
//! JDBC driver's.
//!
//! SQLite takes POSIX locks, which belong to a process: two copies in one do not see each other's,
//! and closing the file drops both's. Linux's open file description locks do conflict with them, so
//! we hold one of those, over all of SQLite's lock bytes, from before our copy opens the file until
//! after it has closed it.

use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::runtime::error::{Error, ErrorKind, Result};

// The range of the pending byte, the reserved byte and the shared bytes, in SQLite's file format.
const LOCK_BYTES_START: libc::off_t = 0x4000_0000;
const LOCK_BYTES_LEN: libc::off_t = 512;

/// Where the file's header has its write version, which tells whether it is in WAL mode.
const WRITE_VERSION_AT: u64 = 18;
const WAL_VERSION: u8 = 2;

const PAUSE_BETWEEN_ATTEMPTS: Duration = Duration::from_millis(1);
const MAX_IDLE_FILES: usize = 64;

/// Files stay open between queries, since to close one without the lock would drop the other
/// copy's.
///
/// This list is never waited for: after a fork, the thread that holds it may not exist.
static IDLE_FILES: Mutex<Vec<OpenFile>> = Mutex::new(Vec::new());

struct OpenFile {
    id: FileId,
    file: File,
}

/// A file on disk, and the process that opened it.
#[derive(PartialEq)]
struct FileId {
    process: u32,
    device: u64,
    inode: u64,
}

/// Holds the lock until it is dropped.
pub(super) struct Lock {
    /// Absent only while the lock is being dropped.
    open_file: Option<OpenFile>,
    is_held: bool,
}

/// Locks a file, and waits up to `timeout` to do so. There is no lock if this process cannot write
/// the file, since no copy of SQLite in it can then do harm.
pub(super) fn lock(path: &Path, timeout: Duration) -> Result<Option<Lock>> {
    let open_file = match open(path) {
        Ok(open_file) => open_file,
        Err(error) => {
            return match error.kind() {
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => Ok(None),
                _ => Err(unusable(path, ErrorKind::AccessDenied, error)),
            };
        }
    };

    let outcome = wait_for_lock(&open_file.file, path, timeout);
    // A failure makes a `Lock` too, because dropping one is what keeps the file open.
    let lock = Lock {
        open_file: Some(open_file),
        is_held: outcome.is_ok(),
    };
    outcome?;
    Ok(Some(lock))
}

impl Drop for Lock {
    fn drop(&mut self) {
        let Some(open_file) = self.open_file.take() else {
            return;
        };
        let idle_files = IDLE_FILES.try_lock();

        if !self.is_held {
            // Without the lock, the file must not be closed.
            match idle_files {
                Ok(mut idle_files) => idle_files.push(open_file),
                Err(_) => std::mem::forget(open_file),
            }
            return;
        }

        // A forked child shares the file, so closing it alone might not end the lock.
        if let Ok(mut idle_files) = idle_files
            && idle_files.len() < MAX_IDLE_FILES
            && set_lock(&open_file.file, libc::F_UNLCK).is_ok()
        {
            idle_files.push(open_file);
        }
    }
}

impl FileId {
    fn of(metadata: &Metadata) -> Self {
        Self {
            process: std::process::id(),
            device: metadata.dev(),
            inode: metadata.ino(),
        }
    }
}

impl OpenFile {
    /// Whether the file has not been deleted.
    fn has_a_name(&self) -> bool {
        self.file
            .metadata()
            .is_ok_and(|metadata| metadata.nlink() > 0)
    }
}

/// Takes the file from among the idle ones, or else opens it.
fn open(path: &Path) -> io::Result<OpenFile> {
    let id = FileId::of(&path.metadata()?);
    if let Ok(mut idle_files) = IDLE_FILES.try_lock() {
        idle_files.retain(OpenFile::has_a_name);
        if let Some(index) = idle_files.iter().position(|idle| idle.id == id) {
            return Ok(idle_files.swap_remove(index));
        }
    }

    let file = File::options().read(true).write(true).open(path)?;
    let id = FileId::of(&file.metadata()?);
    Ok(OpenFile { id, file })
}

fn wait_for_lock(file: &File, path: &Path, timeout: Duration) -> Result<()> {
    let started = Instant::now();
    loop {
        if is_in_wal_mode(file) {
            let cause = "it is in WAL mode, which two copies of SQLite in one process cannot \
                         share; use the icepress command, or PRAGMA journal_mode=DELETE";
            return Err(unusable(path, ErrorKind::Unsupported, cause));
        }

        let Err(error) = set_lock(file, libc::F_WRLCK) else {
            return Ok(());
        };
        if error.kind() != io::ErrorKind::WouldBlock {
            return Err(unusable(path, ErrorKind::AccessDenied, error));
        }
        if started.elapsed() > timeout {
            return Err(unusable(path, ErrorKind::Transient, "it is locked"));
        }
        std::thread::sleep(PAUSE_BETWEEN_ATTEMPTS);
    }
}

fn is_in_wal_mode(file: &File) -> bool {
    let mut version = [0];
    file.read_at(&mut version, WRITE_VERSION_AT).is_ok() && version == [WAL_VERSION]
}

/// Takes or releases the lock, without waiting. `lock_type` is `F_WRLCK` or `F_UNLCK`.
#[allow(unsafe_code)]
fn set_lock(file: &File, lock_type: libc::c_int) -> io::Result<()> {
    // SAFETY: `flock` is plain integers, for which zero is valid. The call only reads it, and the
    // descriptor is open.
    let outcome = unsafe {
        let mut range: libc::flock = std::mem::zeroed();
        range.l_type = lock_type as _;
        range.l_start = LOCK_BYTES_START;
        range.l_len = LOCK_BYTES_LEN;
        libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range)
    };
    if outcome == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

fn unusable(path: &Path, kind: ErrorKind, cause: impl Display) -> Error {
    let path = path.display();
    Error::new(
        kind,
        format!("cannot use {path} as an Iceberg catalog: {cause}"),
    )
}
