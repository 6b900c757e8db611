//! The audit record.

use leasehold_policies::Mode;
use serde::{Deserialize, Serialize};

use super::{
    Approval, Checkpoint, Comment, Configuration, Denial, Grant, Grantee, Issue, Lease, Outcome,
    Pass, Pull, Purpose, Stage, Time, Verdict, Wish,
};
use crate::names::{Digest, Name, ObjectId};

/// An event, as it was recorded.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    /// Counts from 1.
    pub id: u64,
    pub at: Time,
    /// The caller. What the supervisor does unasked, it does as 0.
    pub uid: u32,
    pub workspace: Option<Name>,
    pub task: Option<Name>,
    /// Where the event left the task, if it changed the task's record.
    pub stage: Option<Stage>,
    /// The digest of the workspace's policy, or for `exec` of its own.
    pub policy: Option<Digest>,
    #[serde(flatten)]
    pub event: Event,
    /// What a workspace was added as, or updated to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub configuration: Option<Box<Configuration>>,
    /// The hash of the entry before.
    pub prev: Digest,
}

/// It is stored in one transaction with the change that it tells of.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    WorkspaceAdded,
    WorkspaceUpdated,
    Trusted {
        commands: Digest,
    },
    Granted {
        grant: Grant,
    },
    Revoked {
        from: Grantee,
    },
    /// A caller asked for what their grants do not allow.
    Refused {
        command: String,
    },
    JobSubmitted {
        key: String,
        job: Digest,
    },

    TaskIntended,
    TaskCreated,
    SetupFailed,
    Described {
        purpose: Purpose,
    },
    /// A prepared task was taken up, and no longer expires.
    Claimed,

    LeaseGranted {
        lease: Lease,
    },
    LeaseRenewed {
        lease: Lease,
    },
    Attached,
    Requested {
        what: Wish,
        text: Option<String>,
    },
    Declined,
    LoginChanged {
        agent: Name,
    },
    Fenced {
        generation: u64,
        outcome: Option<Outcome>,
    },
    Blocked {
        reason: String,
    },
    Executed {
        mode: Mode,
        outcome: Outcome,
    },
    Denied {
        mode: Mode,
        denial: Denial,
    },
    Promoted {
        repository: Name,
        path: String,
    },

    Frozen {
        checkpoint: Checkpoint,
    },
    VerifyQueued,
    Verified {
        digest: Digest,
        outcome: Outcome,
    },
    /// A queued verify had its result, or could give none for this reason.
    RoundEnded {
        unverified: Option<String>,
    },
    Passed {
        pass: Pass,
    },
    Commented {
        comment: Comment,
    },
    Uncommented {
        comment: u32,
    },
    Judged {
        verdict: Verdict,
    },
    Approved {
        digest: Digest,
        agent: Option<Name>,
    },
    SentBack {
        note: Option<String>,
    },

    /// The work as it stood before a rebuild.
    Preserved {
        checkpoint: Checkpoint,
    },
    Synced {
        checkpoint: Checkpoint,
        carried: Vec<Approval>,
    },
    /// By a sync: what someone else had pushed to the task's branches.
    TakenIn {
        checkpoint: Checkpoint,
        commits: Vec<(Name, ObjectId)>,
    },
    Refreshed {
        checkpoint: Checkpoint,
    },
    /// By `abort`, or `restore --checkpoint`.
    Rewound {
        digest: Digest,
    },
    Rebuilt,
    /// By `fsck`, after a power cut, or as a backup was restored.
    Repaired,

    CommitIntended {
        commits: Vec<(Name, ObjectId)>,
    },
    Committed {
        commits: Vec<(Name, ObjectId)>,
    },
    PublishIntended,
    Published {
        repository: Name,
        commit: ObjectId,
    },
    IssueOpened {
        issue: Issue,
    },
    /// A task's or a release's pull request was opened, or has changed.
    Pull {
        repository: Name,
        pull: Pull,
    },
    /// These two are of commit statuses.
    Reporting {
        repository: Name,
        commit: ObjectId,
    },
    Reported {
        repository: Name,
        commit: ObjectId,
    },
    MergeIntended,
    /// `by_hand` if Leasehold only found it so.
    Merged {
        repository: Name,
        commit: ObjectId,
        by_hand: bool,
    },
    /// A merge or a publish is over, and has left the task `committed` or `pr-open`.
    DeliveryEnded,
    Integrated,

    ReleaseIntended {
        digest: Digest,
        revisions: Vec<(Name, ObjectId)>,
    },
    ReleaseTested {
        digest: Digest,
        outcome: Outcome,
    },
    ReleaseEnded {
        digest: Digest,
    },

    Shelved,
    Dropped,
    Restored,
    Archived,
    Removed,
}

impl Event {
    /// Its `event` in JSON.
    pub fn kind(&self) -> String {
        let value = serde_json::json!(self);
        value.get("event").and_then(|kind| kind.as_str()).unwrap_or_default().to_owned()
    }

    /// If no event is of this kind, the error lists the kinds.
    pub fn check_kind(kind: &str) -> Result<String, String> {
        let parsed = Self::deserialize(serde_json::json!({"event": kind}));
        match parsed.map_err(|error| error.to_string()) {
            Err(error) if error.starts_with("unknown variant") => {
                Err(error.replacen("variant", "event", 1))
            }
            _ => Ok(kind.to_owned()),
        }
    }

    /// The checkpoint that it brought about.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        match self {
            Self::Frozen { checkpoint }
            | Self::Preserved { checkpoint }
            | Self::Synced { checkpoint, .. }
            | Self::TakenIn { checkpoint, .. }
            | Self::Refreshed { checkpoint } => Some(checkpoint),
            _ => None,
        }
    }
}
