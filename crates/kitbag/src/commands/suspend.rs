//! `kitbag suspend` and `kitbag resume`: stop and restart rollouts and drift repair.

use anyhow::Result;
use serde_json::json;

use crate::installation::handle::Target;
use crate::installation::wait::Wait;
use crate::output::instance as view;
use crate::output::style::Tone;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag suspend shop")]
pub struct Suspend {
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag resume shop\n  kitbag resume shop --no-wait")]
pub struct Resume {
    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    wait: Wait,
}

pub fn suspend(Suspend { target }: Suspend) -> Result<()> {
    target.run(async |this| {
        let instance = this
            .patch(&this.get().await?, json!({"suspend": true}))
            .await?;
        let text = format!("{0} is suspended until `kitbag resume {0}`", this.name);
        target.output.print(&view::summary(&instance), |style| {
            style.line(Tone::Plain, &text)
        })
    })
}

pub fn resume(Resume { target, wait }: Resume) -> Result<()> {
    target.run(async |this| {
        let instance = this
            .patch(&this.get().await?, json!({"suspend": false}))
            .await?;
        wait.rollout(this, instance, &target.output).await
    })
}
