//! The flags of every command that runs a plugin: how to fetch, and the limits of a render.

use std::time::Duration;

use kitbag_render::{Limits, Runtime};
use kitbag_types::Size;

use super::fetch::FetchArgs;
use super::parse;

#[derive(clap::Args)]
pub struct RenderArgs {
    #[command(flatten)]
    pub fetch: FetchArgs,

    #[command(flatten)]
    pub limits: RenderLimits,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct RenderLimits {
    /// The maximum size of a plugin's file
    #[arg(long, value_name = "SIZE", default_value = "64Mi")]
    pub max_plugin_size: Size,

    /// The time limit of a render, including the plugin's calls to kitbag
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse::duration)]
    render_timeout: Duration,

    /// The maximum memory that a plugin may use in a render
    #[arg(long, value_name = "SIZE", default_value = "512Mi")]
    max_render_memory: Size,

    /// The maximum size of a render's output
    #[arg(long, value_name = "SIZE", default_value = "64Mi")]
    max_output_size: Size,

    /// The maximum number of objects in a render's output
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    max_output_objects: usize,
}

impl RenderArgs {
    pub fn runtime(&self) -> Result<Runtime, kitbag_render::Error> {
        let limits = Limits {
            component: self.limits.max_plugin_size,
            time: self.limits.render_timeout,
            memory: self.limits.max_render_memory,
            output: self.limits.max_output_size,
            objects: self.limits.max_output_objects,
        };
        Runtime::new(self.fetch.cache_dir().as_deref(), limits)
    }
}
