"""The lead as a model loop. Type what the team should do; Ctrl-D ends it."""

import asyncio
import sys

from anthropic import AnthropicError
from model_loop import Conversation

from agent_reach import Orchestrator, ReachError

SYSTEM = """You lead a team of AI agents, with the team tools. You can spawn teammates in the role `coder`.
To share work out, use add_tasks, and tell the teammates to claim them.
After you make a request, use wait_for_response. Answer each request that is pending for you."""


async def main() -> None:
    lead = Orchestrator(name="lead")
    conversation = Conversation(lead, SYSTEM)
    print("Tell the lead what to do.", flush=True)
    for line in filter(str.strip, sys.stdin):
        print(await conversation.turn(await lead.read_inbox(), line.strip()), flush=True)


try:
    asyncio.run(main())
except (AnthropicError, ReachError) as error:
    sys.exit(str(error))
