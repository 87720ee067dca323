//! Tests of the product as people use it: the binary and the public API. One test program, so that
//! it is linked once.

mod commands;
mod forecasts;
mod reading;
mod reading_properties;
mod support;
