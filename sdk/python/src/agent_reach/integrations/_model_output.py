"""Reports a model's text as chunks and its tokens as usage, in the same form for every framework."""

import contextvars

from ..context import Context

# JSON takes at most 12 bytes for a character, so a chunk of this length is always under the limit of 1 MiB.
_MAX_CHUNK_CHARS = 65_536


class ModelOutput:
    """The output of one model call. It belongs to the step in which it was made, whichever task then uses it."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._variables_of_step = contextvars.copy_context()
        self._has_text = False
        self.has_usage = False

    def add_text(self, text: str) -> None:
        for start in range(0, len(text), _MAX_CHUNK_CHARS):
            self._has_text = True
            self._variables_of_step.run(self._ctx.emit, text[start : start + _MAX_CHUNK_CHARS])

    def add_whole_text(self, text: str) -> None:
        """Emits the text of a finished response, unless that has come piece by piece."""
        if not self._has_text:
            self.add_text(text)

    def add_usage(self, input_tokens: int | None, output_tokens: int | None) -> None:
        """Frameworks give zeros or `None` where the provider has reported nothing, and those are left out."""
        if not input_tokens and not output_tokens:
            return
        self.has_usage = True
        amounts = {"input_tokens": input_tokens or 0, "output_tokens": output_tokens or 0}
        self._variables_of_step.run(self._ctx.usage, amounts)
