"""What `reach gate` lets through before a plan is approved, in each host's format. No command here is ever run."""

import json
import subprocess

import pytest

from harness import binary, environment
from system.support import pluck

COMMON = {"hook_event_name": "PreToolUse", "cwd": "/project", "transcript_path": None, "tool_use_id": "use-1"}
HOSTS = {
    "claude-code": {
        "fields": {"session_id": "s", "permission_mode": "default"},
        "shell": "Bash",
        "team_tool": "mcp__reach__{}",
        "passes": "Read Glob Grep ToolSearch WebFetch AskUserQuestion ExitPlanMode TaskCreate TaskList Agent Task",
        "denied": "Edit Write NotebookEdit EnterWorktree CronCreate Workflow Skill mcp__other__submit_plan",
    },
    "codex": {
        "fields": {"session_id": "s", "turn_id": "t", "model": "m", "permission_mode": "default"},
        "shell": "Bash",
        "team_tool": "mcp__reach__{}",
        "passes": "view_image update_plan list_mcp_resources request_user_input clocksleep collaborationspawn_agent",
        "denied": "apply_patch mcp__reach__other__delegate mcp__reach___delegate",
    },
    "cursor": {
        "fields": {"hook_event_name": "preToolUse", "cursor_version": "3.15.6", "workspace_roots": ["/project"]},
        "shell": "Shell",
        "team_tool": "MCP:{}",
        "passes": "Read Grep Glob ReadLints SemanticSearch Task",
        "denied": "Write Delete StrReplace EditNotebook MCP:write_file",
    },
    "vscode": {
        "fields": {"timestamp": "2026-02-09T10:30:00.000Z", "sessionId": "s", "hookEventName": "PreToolUse"},
        "shell": "run_in_terminal",
        "team_tool": "mcp_reach_{}",
        "passes": "read_file list_dir file_search grep_search semantic_search get_errors manage_todo_list runSubagent",
        "denied": "create_file replace_string_in_file apply_patch send_to_terminal run_task mcp_reach_other_delegate",
    },
}

READING = r"""
ls -la src/*.rs
cd src && pwd; ls || true
cat 'a file' "another file" a\ third
head -n 20 a.py | tail -5 | wc -l
grep -rn "fn main" . 2>/dev/null | head -50
grep -E 'a|b;c>d&$(e)`f`' a.py 2>&1
grep -c "a > b; c" a.py
rg --files -g '*.py'
rg -n "TODO|FIXME" src | sort | uniq -c
find . -type f -name '*.py' -not -path './.git/*'
find . '(' -name a -o -name b ')'
sed -n 1,20p a.py
nl -ba a.py | sed -n '10,40p'
echo ---
git status --short
git log --oneline -5
git diff HEAD~1 -- src
git show HEAD:a.py
git -C src --no-pager log -p
git blame a.py
git ls-files
git grep -n main
git branch --show-current
""".strip().splitlines()
READING += ["ls\npwd", "cat 财务.txt"]

# Each looks like a command that reads, or hides behind one.
CHANGING = {
    "lists": r"""
        ls; touch a
        ls && touch a
        ls || touch a
        ls & touch a
        ls |& tee a
        ls | tee a
        ls | xargs touch
        cat a.sh | sh
        (touch a)
        { touch a; }
        ls () { touch a; }; ls
        if ls; then touch a; fi
    """,
    "redirections": r"""
        ls > a
        ls>>a
        ls 2>a
        ls &>a
        ls &>/dev/null touch a
        ls >&a
        ls >|a
        cat <>a
        > a
        ls 2>/dev/null.txt
        ls 2>&1a
        ls >/dev/null >a
        ls 2>/dev/null'a'
    """,
    "substitutions": r"""
        ls $(touch a)
        ls `touch a`
        ls "$(touch a)"
        ls "`touch a`"
        cat <(touch a)
        cat =(touch a)
        ls *(e:'touch a':)
        find . $ACTION
        find . "${ACTION:--delete}"
        $PROGRAM a
    """,
    "quoting": r"""
        echo \'; touch a; echo \'
        echo "'"; touch a; echo "'"
        echo '\'; touch a; echo '\'
        echo '\' '; touch a #'
        echo "\\"; touch a; echo "\\"
        find . "-delete"
        find . -de''lete
        find . \-delete
        find . $'\x2ddelete'
        find . -{delete,print}
        find . -delet?
        cat 'a
    """,
    "programs": r"""
        PAGER=./a git log
        PATH=. ; ls
        ./ls
        lsblk
        env touch a
        command touch a
        time touch a
        bash -c 'touch a'
        awk 'BEGIN { system("touch a") }'
        printf -v PATH .
        reach requests approve plan_1
    """,
    "options": r"""
        find . -delete
        find . -exec touch a \;
        find . -execdir touch a +
        find . -fprint a
        find . -fprintf a %p
        find . -fls a
        rg --pre ./a x
        rg x --pre=./a
        rg --hostname-bin=./a x
        grep --filter='*:./a' x
        sort -o a b
        sort -uoa b
        sort --out=a b
        sort --compress-program=./a b
        uniq a b
        uniq - b
        uniq -- a -b
        uniq *.txt
        tree -o a
        file -C -m a
    """,
    "sed": r"""
        sed -i s/a/b/ a
        sed -ni 1p a
        sed -n 1p a -i
        sed -n 1p --in-pl a
        sed -n 'w a' b
        sed -n '1p;w a' b
        sed -n '1e touch a' b
        sed -n 's/a/b/w up' c
        sed -n 1p -e 'w a' b
        sed -n -f a.sed b
    """,
    "git": r"""
        git checkout .
        git stash
        git branch new
        git branch -D main
        git branch --unset-upstream
        git tag v1
        git remote add a b
        git config user.name a
        git reflog expire --all
        git diff --output=a
        git log --output a
        git diff --ext-diff
        git grep -O./a x
        git grep -nO./a x
        git grep --open=./a x
        git -c core.fsmonitor=./a status
        git --exec-path=. status
        git -C status commit
        git st
    """,
}
CHANGING = {kind: [line.strip() for line in lines.strip().splitlines()] for kind, lines in CHANGING.items()}
CHANGING["lines"] = ["ls\ntouch a", "ls # '\ntouch a\n# '", "cat <<E\n$(touch a)\nE", "find . -del\\\nete"]


@pytest.fixture
def passes(reach):
    """`passes("cursor", "Shell", command="ls")` asks the gate, and checks that it answers as that host needs."""

    def ask(host, tool, /, **tool_input):
        hook = COMMON | HOSTS[host]["fields"] | {"tool_name": tool, "tool_input": tool_input}
        command = [binary("reach"), "gate", "--as", "coder"]
        done = subprocess.run(
            command, input=json.dumps(hook), capture_output=True, text=True, env=environment(**reach.env)
        )
        assert done.returncode in {0, 2}, done
        assert "the gate failed" not in done.stderr, hook
        passed = done.returncode == 0
        if host == "cursor":
            answer = json.loads(done.stdout)
            assert answer["permission"] == ("allow" if passed else "deny")
            assert passed or "Reach denies" in answer["agent_message"]
        else:
            # To these hosts, a printed "allow" would mean that they need not ask their user.
            assert done.stdout == ""
        return passed

    return ask


@pytest.mark.parametrize("host", HOSTS)
def test_a_host_can_explore_and_plan_and_change_nothing(passes, host):
    known = HOSTS[host]
    team_tools = [known["team_tool"].format(name) for name in ["submit_plan", "wait_for_response"]]
    assert [tool for tool in [*known["passes"].split(), *team_tools] if not passes(host, tool)] == []
    # Codex sends a patch as `command`, so that field alone proves nothing.
    others = [*known["denied"].split(), known["team_tool"].format("skill_deploy")]
    assert [tool for tool in others if passes(host, tool, command="ls")] == []

    shell = known["shell"]
    assert (passes(host, shell, command="ls src | head"), passes(host, shell, command="touch a")) == (True, False)


def test_every_team_tool_passes(lead, passes):
    names = pluck(lead.get("/v1/tools")["tools"], "name")
    assert [name for name in names if not passes("claude-code", f"mcp__reach__{name}")] == []


def test_a_shell_with_no_command_in_text_is_denied(passes):
    assert [given for given in [{}, {"command": ""}, {"command": ["ls"]}] if passes("codex", "Bash", **given)] == []


def test_a_subagent_with_a_worktree_or_a_machine_of_its_own_is_denied(passes):
    assert [place for place in ["worktree", "remote"] if passes("claude-code", "Agent", isolation=place)] == []


def test_commands_that_only_read_pass(passes):
    assert [command for command in READING if not passes("claude-code", "Bash", command=command)] == []


@pytest.mark.parametrize("kind", CHANGING)
def test_commands_that_may_change_something_are_denied(passes, kind):
    assert [command for command in CHANGING[kind] if passes("claude-code", "Bash", command=command)] == []


def test_an_approved_plan_opens_the_gate_in_every_host(lead, passes):
    lead.respond(lead.named("coder").ask("plan", "lead", "Add a file."), "approve")
    assert [host for host, known in HOSTS.items() if not passes(host, known["shell"], command="touch a")] == []
