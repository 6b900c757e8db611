//! One real Gitea for all the tests: an ordinary user's process, with no network but its socket.

use std::fs;
use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use leasehold_tests::{Run, Running, downloaded, eventually};

use crate::front::{Message, URL};
use crate::world::PEOPLE;

/// It ends, and removes its files, when the tests do and so close its stdin.
const START: &str = r#"
trap 'cd /; rm -rf "$HOME"' EXIT
ln "$0" gitea 2>/dev/null || cp "$0" gitea
chown 54200:54200 . app.ini
as="setpriv --reuid 54200 --regid 54200 --clear-groups ./gitea --work-path $HOME --config $HOME/app.ini"
$as migrate >log
for name; do
    $as admin user create --username $name --password made-up-$name --email $name@example.com \
        --must-change-password=false >log
    $as admin user generate-access-token --username $name --scopes all --raw
done
$as web >log 2>&1 &
read -r _ || kill -KILL $!
"#;

const SETTINGS: &str = "
RUN_USER = gitea
[server]
PROTOCOL = http+unix
HTTP_ADDR = HOME/socket
ROOT_URL = FRONT/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS = 2
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[queue]
TYPE = channel
BATCH_LENGTH = 1
[log]
LEVEL = Warn
";

pub struct Gitea {
    /// One for each of [`PEOPLE`].
    pub tokens: [String; 3],
    socket: PathBuf,
    _process: Running,
}

pub static GITEA: LazyLock<Gitea> = LazyLock::new(|| {
    let home = tempfile::Builder::new().prefix("leasehold-test-").tempdir_in("/var/tmp");
    let home = home.unwrap().keep();
    let settings = SETTINGS.replace("HOME", home.to_str().unwrap()).replace("FRONT", URL);
    fs::write(home.join("app.ini"), settings).unwrap();
    let mut start = Command::new("unshare");
    start.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &home).env("USER", "gitea");
    start.current_dir(&home).args(["--net", "sh", "-ec", START]);
    let mut process =
        start.arg(downloaded("forges").with_file_name("gitea/bin/gitea")).args(PEOPLE).start();
    let (tokens, socket) = (PEOPLE.map(|_| process.line()), home.join("socket"));
    eventually("Gitea listens", || UnixStream::connect(&socket).is_ok());
    Gitea { tokens, socket, _process: process }
});

impl Gitea {
    pub fn answer(&self, request: &Message) -> Message {
        let stream = UnixStream::connect(&self.socket).unwrap();
        request.write(&stream).unwrap();
        Message::read(BufReader::new(stream), true).unwrap()
    }
}
