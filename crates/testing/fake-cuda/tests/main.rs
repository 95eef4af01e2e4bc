//! The CUDA and HIP backends against the fakes. Each scenario runs in a process of its own.
#![cfg(target_os = "linux")]

// In a folder, or Cargo would build each module as a program of its own.
mod suite {
    mod backend_suite;
    mod contexts;
    mod copies;
    mod devices;
    mod dlpack;
    mod failures;
    mod foreign;
    mod graphs;
    mod hip;
    mod kernels;
    mod pitched;
    mod pools;
    mod process;
    mod rules;
    mod scenario;
    mod workload;
}
