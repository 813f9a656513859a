"""A scripted lead: it fills a board, spawns teammates, shuts one down, and reviews another's plans."""

from common import WORKSPACE

from agent_reach import AgentNode, Context, Message, Orchestrator, PermanentError, Request

# The agent only gives `reach up --run` something to call. The work is done in the name of `lead`.
node = AgentNode(agent_id="lead-script", role="script")
lead = Orchestrator(name="lead")

FILES = ["parser.py", "lexer.py"]
MIGRATION = {
    "id": "migrate",
    "title": "Move these files to the new login API",
    "description": "sessions.py users.py tokens.py",
    "role": "migrator",
    "depends_on": FILES,
}


async def spawn(name: str, role: str, prompt: str) -> None:
    await lead.call("spawn_teammate", {"name": name, "role": role, "prompt": prompt})


async def next_message(sender: str, type: str = "message") -> Message:
    """The script awaits one teammate at a time, so the other messages are copies of answers that it has had."""
    while messages := await lead.read_inbox(wait_ms=60_000, ack=False):
        await lead.ack_messages([messages[0].id])
        if (messages[0].from_agent, messages[0].type) == (sender, type):
            return messages[0]
    raise PermanentError(f"{sender} has sent no {type}")


async def ask_to_stop(name: str) -> Request:
    request = await lead.request_shutdown(name, reason="your part is done")
    return await lead.wait_for_response(request.req_id)


async def review(plan: Request) -> Request:
    if plan.payload["risk_level"] == "high":
        advice = {"reason": "too much at once", "suggestion": "change only sessions.py first"}
        return await lead.respond(plan.req_id, "reject", advice)
    return await lead.respond(plan.req_id, "approve")


@node.skill
async def lead_team(context: Context) -> str:
    """Leads a team through a crash, a shutdown and a plan's approval, and tells what happened."""
    story: list[str] = []

    def tell(line: str) -> None:
        story.append(line)
        context.progress(line)

    async def hear(sender: str) -> None:
        tell(f"{sender}: {(await next_message(sender)).content}")

    WORKSPACE.mkdir(exist_ok=True)
    for name in FILES:
        (WORKSPACE / name).unlink(missing_ok=True)
    # A board outlasts the hub's restarts, so each run has its own, and never meets the tasks of one that was stopped.
    board = f"login-{context.trace_id[-8:]}"
    writing = [{"id": name, "title": f"Write {name}", "role": "coder"} for name in FILES]
    await lead.add_tasks([*writing, MIGRATION], board=board)

    await spawn("alice", "coder", board)
    await hear("alice")
    await spawn("ivan", "intern", board)
    await hear("ivan")
    # Ivan has died. Bob's claim waits until the hub has noticed, and has made Ivan's task ready again.
    await spawn("bob", "coder", board)
    await hear("bob")

    answer = await ask_to_stop("alice")
    tell(f"alice's shutdown is {answer.status}: {answer.reason}")
    await lead.send_message("alice", "Finish")
    await hear("alice")
    answer = await ask_to_stop("alice")
    tell(f"alice's shutdown is {answer.status}")
    await hear("bob")

    await spawn("charlie", "migrator", board)
    status = None
    while status != "approved":
        plan = await review(await lead.get_request((await next_message("charlie", "plan_request")).req_id))
        status, files = plan.status, ", ".join(plan.payload["affected_files"])
        suggestion = f": {plan.response_payload['suggestion']}" if status == "rejected" else ""
        tell(f"charlie's {plan.payload['risk_level']}-risk plan for {files} is {status}{suggestion}")
    await hear("charlie")

    for task in await lead.list_tasks(board):
        tell(f"the task {task.id} is {task.state}, by {task.holder}")
    await lead.close_board(board)
    for teammate in await lead.list_teammates():
        if teammate.role in ("coder", "intern", "migrator"):
            tell(f"{teammate.agent_id} is {teammate.status}")
    return "\n".join(story)


node.run()
