//! The tensor layer, on the CPU, on the simulator and on a real GPU.
//!
//! Tests that need a GPU are ignored, have `gpu` in their path, and fail if there is none.

// In a folder, or Cargo would build each module as a program of its own.
mod suite {
    mod casts;
    mod contexts;
    mod copies;
    mod debug;
    mod dtypes;
    mod elements;
    mod fallback;
    mod files;
    mod fills;
    mod launches;
    mod ops;
    mod registry;
    mod shapes;
    mod strided;
    mod tensors;
    mod views;
}
