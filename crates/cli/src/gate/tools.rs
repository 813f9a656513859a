//! Which tools of the common hosts change nothing. Any host can load another's hook file, so all the names count in each.

use serde_json::Value;

use super::shell;

const OF_CLAUDE_CODE: &str = "Read Glob Grep LS LSP NotebookRead ToolSearch WebFetch WebSearch AskUserQuestion \
    EnterPlanMode ExitPlanMode TodoRead TodoWrite TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop BashOutput \
    ListAgents CronList ReportFindings ReadNotifications ListMcpResourcesTool ReadMcpResourceTool \
    ReadMcpResourceDirTool RefreshMcpTools";
const OF_CODEX: &str = "view_image list_mcp_resources list_mcp_resource_templates read_mcp_resource update_plan \
    tool_search get_goal create_goal update_goal request_user_input request_user_input_async \
    send_message_to_user_async list_agent_models clockcurr_time clocksleep";
const OF_CURSOR: &str = "List ListDir ReadLints SemanticSearch AskQuestion AwaitShell SwitchMode ListMcpResources";
const OF_VS_CODE: &str = "read_file list_dir file_search grep_search semantic_search search_workspace_symbols \
    get_errors get_changed_files read_project_structure get_vscode_api copilot_getNotebookSummary \
    read_notebook_cell_output fetch_webpage test_search testFailure github_repo github_text_search manage_todo_list \
    get_terminal_output terminal_selection terminal_last_command get_task_output vscode_askQuestions \
    vscode_reviewPlan switch_agent";
/// A subagent's own tools come to the gate too.
const FOR_SUBAGENTS: &str = "Agent Task spawn_agent collaborationspawn_agent collaborationwait_agent \
    collaborationlist_agents collaborationsend_message collaborationfollowup_task collaborationinterrupt_agent \
    multi_agent_v1wait_agent multi_agent_v1close_agent multi_agent_v1send_input multi_agent_v1resume_agent runSubagent \
    search_subagent explore_subagent execution_subagent";
const SHELLS: [&str; 3] = ["Bash", "Shell", "run_in_terminal"];
/// How the hosts name the tools of an MCP server that was added as `reach`. Cursor leaves the server's name out.
const TEAM_TOOL_PREFIXES: [&str; 3] = ["mcp__reach__", "mcp_reach_", "MCP:"];

pub fn changes_nothing(tool: &str, input: &Value) -> bool {
    let is_among = |names: &str| names.split_whitespace().any(|name| name == tool);
    if is_shell(tool) {
        return input["command"].as_str().is_some_and(shell::only_reads);
    }
    if is_among(FOR_SUBAGENTS) {
        // An isolated one gets a branch of its own, or runs where there is no gate.
        return input["isolation"].is_null();
    }
    [OF_CLAUDE_CODE, OF_CODEX, OF_CURSOR, OF_VS_CODE].into_iter().any(is_among) || is_team_tool(tool)
}

pub fn is_shell(tool: &str) -> bool {
    SHELLS.contains(&tool)
}

fn is_team_tool(tool: &str) -> bool {
    let name = TEAM_TOOL_PREFIXES.iter().find_map(|prefix| tool.strip_prefix(prefix));
    name.is_some_and(|name| reach_scheduler::tool_names().any(|own| own == name))
}
