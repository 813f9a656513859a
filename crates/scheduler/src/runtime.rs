//! The tasks that own runs. Each run in memory has one, in `owner.rs`.

mod boards;
mod broken_runs;
mod child_runs;
mod claims;
mod commands;
mod controlling;
mod creating;
mod dispatch;
mod duties;
mod items;
mod loading;
mod notices;
mod open_runs;
mod owned_runs;
mod owner;
mod reading;
mod requests;
mod run_spans;
mod saved_graphs;
mod saved_runs;
mod scheduler;
mod schedules;
mod task_pages;

pub use scheduler::Scheduler;
