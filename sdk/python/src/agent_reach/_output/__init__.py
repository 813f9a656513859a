"""What an attempt emits and uses, from the handler's call of `emit` or `usage` until the hub has stored it.

`items` checks it, `held` keeps it for one attempt, and `batcher` gathers that of all attempts into few frames.
"""
