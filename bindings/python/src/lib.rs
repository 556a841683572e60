//! The extension module `icepress._native`, whose types are in the package's `_native.pyi`.

/// The engine behind the `icepress` package.
#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::time::Duration;

    use pyo3::prelude::*;

    #[pymodule_export]
    const VERSION: &str = icepress::VERSION;

    /// A request that is being worked on, on threads that never take the GIL.
    #[pyclass(frozen)]
    struct Call(icepress_bridge::Call);

    #[pymethods]
    impl Call {
        #[new]
        fn new(request: String) -> Self {
            Self(icepress_bridge::Call::start(request.into_bytes()))
        }

        fn wait(&self, python: Python<'_>, seconds: f64) -> Option<String> {
            let timeout = Duration::try_from_secs_f64(seconds).unwrap_or_default();
            python.detach(|| self.0.wait(timeout))
        }

        fn cancel(&self) {
            self.0.cancel();
        }

        fn progress(&self) -> (u64, u64) {
            let progress = self.0.progress();
            (progress.done, progress.total)
        }
    }

    /// Runs the `icepress` command, and gives its exit status.
    #[pyfunction]
    fn main(python: Python<'_>, argv: Vec<OsString>) -> i32 {
        python.detach(|| icepress_cli::run(argv).into())
    }
}
