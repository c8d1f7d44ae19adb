//! What a module may import, checked before any of it is compiled.

use wasmparser::{BinaryReaderError, ExternalKind, Parser, Payload, TypeRef};

use crate::base::error::{Code, Error, Result};
use crate::base::util::clipped;

const MAX_IMPORTS: usize = 128;
const WASI: &str = "wasi_snapshot_preview1";
const FUNCTIONS: [&str; 14] = [
    "fd_write",
    "fd_read",
    "fd_close",
    "fd_seek",
    "fd_prestat_get",
    "fd_prestat_dir_name",
    "fd_fdstat_get",
    "environ_get",
    "environ_sizes_get",
    "args_get",
    "args_sizes_get",
    "clock_time_get",
    "proc_exit",
    "random_get",
];

pub fn check(module: &[u8]) -> Result<()> {
    let mut imports = 0;
    let mut starts = false;
    for payload in Parser::new(0).parse_all(module) {
        match payload.map_err(malformed)? {
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    let import = import.map_err(malformed)?;
                    if import.module != WASI
                        || !FUNCTIONS.contains(&import.name)
                        || !matches!(import.ty, TypeRef::Func(_))
                    {
                        let name = clipped(&format!("{}.{}", import.module, import.name), 100);
                        return violation(format!(
                            "the import `{name}` is not allowed. A module may import only \
                             these functions of {WASI}: {}",
                            FUNCTIONS.join(" ")
                        ));
                    }
                    imports += 1;
                    if imports > MAX_IMPORTS {
                        return violation(format!(
                            "a module may have at most {MAX_IMPORTS} imports"
                        ));
                    }
                }
            }
            Payload::ExportSection(section) => {
                starts |= section
                    .into_iter()
                    .flatten()
                    .any(|export| export.name == "_start" && export.kind == ExternalKind::Func);
            }
            _ => {}
        }
    }
    if starts {
        Ok(())
    } else {
        Err(Error::invalid(
            "the module exports no `_start`; build it as a WASI preview 1 command",
        ))
    }
}

fn malformed(cause: BinaryReaderError) -> Error {
    Error::invalid(format!("the module is malformed: {cause}"))
}

fn violation(message: String) -> Result<()> {
    Err(Error::new(Code::SandboxViolation, message))
}
