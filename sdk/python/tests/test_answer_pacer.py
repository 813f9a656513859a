"""The pacer may hold answers back, but never loses or reorders one."""

import asyncio

from agent_reach._answer_pacer import AnswerPacer


def test_held_answers_come_in_order_even_if_nothing_releases_them():
    async def pace():
        given = []
        has_all = asyncio.Event()

        def give(answer):
            given.append(answer)
            if len(given) == 83:
                has_all.set()

        pacer = AnswerPacer(give)
        pacer.take(range(40))
        assert given == list(range(20))
        pacer.take(range(40, 43))
        assert given == list(range(43))
        pacer.take(range(43, 83))
        await asyncio.wait_for(has_all.wait(), 30)
        assert given == list(range(83))

    asyncio.run(pace())
