//! The committed C header is the one that the source gives.

#[test]
fn the_header_is_current() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let bindings =
        cbindgen::Builder::new().with_config(config).with_src("src/bindings/c/mod.rs").generate();
    let mut generated = Vec::new();
    bindings.unwrap().write(&mut generated);
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write("include/quantensor.h", &generated).unwrap();
    }
    assert_eq!(std::fs::read_to_string("include/quantensor.h").unwrap().as_bytes(), generated);
}
