//! Locks an SQLite file against another copy of SQLite in this very process, such as Python's or a JDBC driver's.
//!
//! SQLite takes POSIX locks, which belong to a process: two copies in one do not see each other's, and closing the
//! file drops both's. Linux's open file description locks do conflict with them, so we hold one of those, over all of
//! SQLite's lock bytes, from before our copy opens the file until after it has closed it.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::runtime::error::{Error, ErrorKind, Result};

/// The pending byte, the reserved byte and the shared range, in SQLite's file format.
const LOCK_BYTES: (libc::off_t, libc::off_t) = (0x4000_0000, 512);
const WRITE_VERSION_AT: u64 = 18;
const WAL_VERSION: u8 = 2;
const MAX_IDLE: usize = 64;

/// A process, a device and an inode.
type Key = (u32, u64, u64);

/// Files stay open between queries, since to close one without the lock would drop the other copy's.
static IDLE: Mutex<Vec<(Key, File)>> = Mutex::new(Vec::new());

/// Holds the lock until it is dropped.
pub(super) struct Lock {
    file: Option<(Key, File)>,
    is_held: bool,
}

/// Gives nothing if this process cannot write the file, when no copy in it can do harm.
pub(super) fn lock(path: &Path, patience: Duration) -> Result<Option<Lock>> {
    let explain = |kind, cause: &dyn std::fmt::Display| {
        Error::new(
            kind,
            format!(
                "cannot use {} as an Iceberg catalog: {cause}",
                path.display()
            ),
        )
    };
    let (key, file) = match open(path) {
        Ok(opened) => opened,
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem
            ) =>
        {
            return Ok(None);
        }
        Err(error) => return Err(explain(ErrorKind::AccessDenied, &error)),
    };
    let started = Instant::now();
    let outcome = loop {
        let mut version = [0];
        if file.read_at(&mut version, WRITE_VERSION_AT).is_ok() && version == [WAL_VERSION] {
            let cause = "it is in WAL mode, which two copies of SQLite in one process cannot share; use the icepress \
                         command, or PRAGMA journal_mode=DELETE";
            break Err(explain(ErrorKind::Unsupported, &cause));
        }
        match set(&file, libc::F_WRLCK) {
            Ok(()) => break Ok(()),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                break Err(explain(ErrorKind::AccessDenied, &error));
            }
            Err(_) if started.elapsed() > patience => {
                break Err(explain(ErrorKind::Transient, &"it is locked"));
            }
            Err(_) => std::thread::sleep(Duration::from_millis(1)),
        }
    };
    let lock = Lock {
        file: Some((key, file)),
        is_held: outcome.is_ok(),
    };
    outcome.map(|()| Some(lock))
}

impl Drop for Lock {
    fn drop(&mut self) {
        let Some((key, file)) = self.file.take() else {
            return;
        };
        // The list is never waited for: after a fork, its holder may not exist.
        match IDLE.try_lock() {
            // A forked child shares the file, so closing it alone might not end the lock.
            Ok(mut idle)
                if !self.is_held || idle.len() < MAX_IDLE && set(&file, libc::F_UNLCK).is_ok() =>
            {
                idle.push((key, file));
            }
            _ if self.is_held => drop(file),
            _ => std::mem::forget(file),
        }
    }
}

fn open(path: &Path) -> io::Result<(Key, File)> {
    let key_of = |metadata: std::fs::Metadata| (std::process::id(), metadata.dev(), metadata.ino());
    let key = key_of(path.metadata()?);
    if let Ok(mut idle) = IDLE.try_lock() {
        idle.retain(|(_, file)| file.metadata().is_ok_and(|metadata| metadata.nlink() > 0));
        if let Some(at) = idle.iter().position(|(known, _)| *known == key) {
            return Ok(idle.swap_remove(at));
        }
    }
    let file = File::options().read(true).write(true).open(path)?;
    Ok((key_of(file.metadata()?), file))
}

#[allow(unsafe_code)]
fn set(file: &File, kind: libc::c_int) -> io::Result<()> {
    // SAFETY: `flock` is plain integers, for which zero is valid. The call only reads it, and the descriptor is open.
    let outcome = unsafe {
        let mut range: libc::flock = std::mem::zeroed();
        (range.l_type, (range.l_start, range.l_len)) = (kind as _, LOCK_BYTES);
        libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range)
    };
    if outcome == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
