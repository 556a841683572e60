//! The progress bar, which shows only when standard error is a terminal.

use icepress::Progress;
use indicatif::{ProgressBar, ProgressStyle};

const TEMPLATE: &str = "Rewriting {wide_bar} {binary_bytes}/{binary_total_bytes}, {eta} left";

/// A bar that shows how many of a compaction's bytes have been rewritten.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template(TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(ProgressBar::no_length().with_style(style))
    }

    /// A function that moves the bar as the library reports its progress.
    pub fn listener(&self) -> impl Fn(Progress) + Send + Sync + use<> {
        let bar = self.0.clone();
        move |progress| match progress {
            Progress::Started(bytes) => {
                bar.reset();
                bar.set_length(bytes);
            }
            Progress::Advanced(bytes) => bar.inc(bytes),
            _ => {}
        }
    }

    /// Takes the bar off the terminal.
    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}
