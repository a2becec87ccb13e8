fn main() {
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        // The number rises only when programs must be linked again. The Makefile has it too.
        println!("cargo:rustc-cdylib-link-arg=-Wl,-soname,libflakegen.so.0");
        // The library has threads and a fork hook, so `dlclose` must not unload it.
        println!("cargo:rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
