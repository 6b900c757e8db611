-- Each `record` is the JSON of a type in records/.
CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE workspaces (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;

CREATE TABLE tasks (
    workspace TEXT NOT NULL REFERENCES workspaces,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (workspace, name)
) STRICT;

-- The latest run of the workspace's verify command on each checkpoint.
CREATE TABLE verifies (
    workspace TEXT NOT NULL,
    task TEXT NOT NULL,
    digest TEXT NOT NULL,
    script TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (workspace, task, digest),
    FOREIGN KEY (workspace, task) REFERENCES tasks
) STRICT;

-- Append only.
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    uid INTEGER NOT NULL,
    workspace TEXT,
    task TEXT,
    record TEXT NOT NULL
) STRICT;

PRAGMA user_version = 1;
