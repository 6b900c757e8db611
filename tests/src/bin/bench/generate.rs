//! A tree of C that compiles, the same on every run.

use std::fs;
use std::path::Path;

const MAKEFILE: &str = "\
CFLAGS = -O2
out/all.a: $(patsubst %.c,out/%.o,$(wildcard src/*/*/*.c))
\tar rcsD $@ $^
out/%.o: %.c
\tmkdir -p $(@D) && $(CC) $(CFLAGS) -c $< -o $@
";

/// Writes this many C files, 15 to a folder and of about 9 kB each, and a Makefile.
pub fn tree(root: &Path, files: usize) {
    let mut random = Random(0x9e37_79b9_7f4a_7c15);
    for file in 0..files {
        let folder = root.join(format!("src/part{}/module{}", file / 300, file / 15));
        fs::create_dir_all(&folder).expect("a folder");
        let functions: String =
            (0..=random.below(60)).map(|number| function(file, number, &mut random)).collect();
        let text = format!("#include <stdio.h>\n#include <string.h>\n{functions}");
        fs::write(folder.join(format!("unit{file}.c")), text).expect("a file");
    }
    fs::write(root.join("Makefile"), MAKEFILE).expect("a file");
    fs::write(root.join(".gitignore"), "/out\n").expect("a file");
}

fn function(file: usize, number: u64, random: &mut Random) -> String {
    let [seed, factor, limit] = [(); 3].map(|()| random.below(1 << 31));
    let shift = 1 + random.below(30);
    format!(
        "
unsigned long hash_{file}_{number}(const char *text)
{{
    unsigned long sum = {seed};
    for (size_t i = 0; i < strlen(text); i++)
        sum = (sum * {factor} + text[i]) ^ (sum >> {shift});
    if (sum < {limit})
        fprintf(stderr, \"%s: %lu is low\\n\", __func__, sum);
    return sum;
}}
"
    )
}

/// Marsaglia's xorshift.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0 % bound
    }
}
