"""A scripted lead: it spawns three teammates, shuts one down, and reviews another's plans."""

from agent_reach import AgentNode, Context, Message, Orchestrator, PermanentError, Request

# The agent only gives `reach up --run` something to call. The work is done in the name of `lead`.
node = AgentNode(agent_id="lead-script", role="script")
lead = Orchestrator(name="lead")


async def spawn(name: str, role: str, prompt: str) -> None:
    await lead.call("spawn_teammate", {"name": name, "role": role, "prompt": prompt})


async def next_message(sender: str, type: str = "message") -> Message:
    """The script awaits one teammate at a time, so the other messages are copies of answers that it has had."""
    while messages := await lead.read_inbox(wait_ms=20_000, ack=False):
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
    """Leads a team through a shutdown and a plan's approval, and tells what happened."""
    story: list[str] = []

    def tell(line: str) -> None:
        story.append(line)
        context.progress(line)

    async def hear(sender: str) -> None:
        tell(f"{sender}: {(await next_message(sender)).content}")

    await spawn("alice", "coder", "Draft parser.py lexer.py")
    await hear("alice")
    await spawn("bob", "coder", "Stand by")
    await hear("bob")

    answer = await ask_to_stop("alice")
    tell(f"alice's shutdown is {answer.status}: {answer.reason}")
    await lead.send_message("alice", "Finish")
    await hear("alice")
    answer = await ask_to_stop("alice")
    tell(f"alice's shutdown is {answer.status}")
    await hear("bob")

    await spawn("charlie", "migrator", "Migrate sessions.py users.py tokens.py")
    status = None
    while status != "approved":
        plan = await review(await lead.get_request((await next_message("charlie", "plan_request")).req_id))
        status, files = plan.status, ", ".join(plan.payload["affected_files"])
        suggestion = f": {plan.response_payload['suggestion']}" if status == "rejected" else ""
        tell(f"charlie's {plan.payload['risk_level']}-risk plan for {files} is {status}{suggestion}")
    await hear("charlie")

    for teammate in await lead.list_teammates():
        if teammate.role in ("coder", "migrator"):
            tell(f"{teammate.agent_id} is {teammate.status}")
    return "\n".join(story)


node.run()
