//! What the supervisor does unasked, every few seconds. One round may start before the last ends.

use super::{Context, cleanup, following, landed, repack};
use crate::parallel;
use crate::rules::callers::Identity;

pub fn do_all(cx: &Context) {
    cx.release_idle();
    cx.store.take_reserve();
    cx.root.room().take();
    // Side by side, so that a source that does not answer holds up no other workspace.
    let _ = parallel::map(&cx.workspaces(&Identity::ROOT), |workspace| {
        for error in [
            cleanup::as_chore(cx, &workspace.record),
            landed::watch(cx, workspace),
            following::as_chore(cx, workspace),
            repack::as_chore(cx, &workspace.record),
        ]
        .into_iter()
        .filter_map(Result::err)
        {
            tracing::warn!(workspace = %workspace.record.name, %error, "a chore failed");
        }
        Ok(())
    });
}
