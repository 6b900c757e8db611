//! A launcher process, for programs that would rather not be their own.

fn main() -> std::io::Result<()> {
    leasehold_sandbox::serve_launches()
}
