"""Why tokenize_chat drops a row, and what it warns of. Each warning follows "in 12 rows, "."""

from sparkseq.findings import Finding

REFUSED, UNCLEAR, FORGED = NO_IDS = ("template_error", "unclear_turns", "forged_token")

SPELLED_TOKENS = Finding(
    "control_token_in_text",
    "the text spells a control token. It stays text, so that data cannot forge a turn, and the ids differ "
    "there from those of transformers",
)
FORGED_TOKENS = Finding(
    "control_token_in_text",
    "the template acts on a control token in the text, or makes one out of it. They were dropped",
)
UNCLEAR_TURNS = Finding(
    "chat_not_rendered",
    "it is not certain where the template puts an assistant's turn, so they were dropped. Mark each turn in "
    "the template with {% generation %} and {% endgeneration %}",
)
TWO_PROMPTS = Finding(
    "chat_not_rendered",
    "the template writes the prompt differently for the two replies, so they were dropped",
)
MESSAGES_LEFT_OUT = Finding(
    "chat_left_out",
    "the template does not print one of the messages, such as a system prompt or the text beside a tool "
    "call. If it matters, give a template that does",
)
TOOLS_LEFT_OUT = Finding(
    "chat_left_out", "the template does not print the definitions of the tools. Give a template for tool use"
)
CALLS_LEFT_OUT = Finding(
    "chat_left_out",
    "the template does not print a tool call, and a turn with nothing else in it gets no loss. Give a "
    "template for tool use, or read ShareGPT's calls as text with `roles: {function_call: assistant}`",
)
QUOTED_ARGUMENTS = Finding(
    "tool_arguments",
    "a tool call's arguments are JSON text, which the template quotes once more, so the model learns to "
    "write a string in place of an object. Store the arguments as JSON objects",
)


def refused(message: str, template: str) -> Finding:
    """Quotes only the template's own words, since each row that it quotes would make another warning."""
    size = next(size for size in range(min(len(message), 300), -1, -1) if message[:size] in template)
    return Finding(
        "chat_not_rendered",
        f"the template raised an error, so they were dropped: {message[:size]}{'…' * (size < len(message))}",
    )


def held_out(reason: str) -> Finding:
    if reason in NO_IDS:
        return Finding(
            "held_out_changed",
            f"there are no ids ({reason}), so they were dropped although they are held out",
        )
    return Finding(
        "held_out_kept",
        f"{reason} holds, but they are held out, so they were kept. "
        "To drop them, add their split to 'splits'",
    )


def bad_label(column: str) -> Finding:
    return Finding(
        "bad_label",
        f"`{column}` is false, which marks a bad answer, yet its tokens have loss like any others. "
        f"Unless the trainer reads that column, as for KTO, put `where: {column}` before this step",
    )
