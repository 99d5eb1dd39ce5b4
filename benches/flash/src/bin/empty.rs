//! The baseline that is subtracted from every other image.
#![no_std]
#![no_main]

redrive_bench_flash::image!(nothing);

fn nothing() {}
