"""A handler's side of its call's journal: it names the entries, and gives back those that are stored.

Nothing here knows of the stream. An attempt supplies the `JournalHost`, and so does the test kit.
"""
