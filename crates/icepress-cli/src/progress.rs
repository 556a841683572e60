//! The progress bar. It shows only when standard error is a terminal.

use icepress::Progress;
use indicatif::{ProgressBar, ProgressStyle};

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template(
            "Rewriting {wide_bar} {binary_bytes}/{binary_total_bytes}, {eta} left",
        );
        Self(
            ProgressBar::no_length()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())),
        )
    }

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

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}
