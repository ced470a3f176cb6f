//! Cargo wants a build script beside `links`, which is what refuses a second version of this crate.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
