"""Someone who gives chat commands through Telegram."""

from dataclasses import dataclass

from harness.host import Host
from harness.waiting import wait_for


@dataclass(frozen=True)
class Phone:
    host: Host
    sender: int
    marked: bool
    """Which of the gateway's two paths its commands take: see `MockTelegram.say`."""
    group: int | None = None

    def command(self, text: str, answers: int = 1) -> str:
        """The answers, one a line. A change has two. No model may be asked meanwhile."""
        telegram, chat = self.host.telegram, self.group or self.sender
        earlier, asked = len(telegram.replies(chat=chat)), len(self.host.model.requests)
        telegram.say(self.sender, text, self.group, self.marked)
        try:
            wait_for(lambda: len(telegram.replies(chat=chat)) >= earlier + answers, text, 45)
        finally:
            replies = "\n".join(sent.text for sent in telegram.replies(chat=chat)[earlier:])
            print(f"{self.sender}> {text}\n{replies}")
        assert len(self.host.model.requests) == asked
        return replies

    def change(self, text: str) -> None:
        assert "\nDone: " in self.command(text, answers=2)

    def turn(self, tag: str, key: str) -> str:
        """Has a message answered, and returns the replies that the model saw before it.

        Only those show its conversation: the adapter also quotes the chat in a user's role.
        """
        assert tag in self.host.chat(self.sender, tag, self.group).text
        self.host.wait_until_idle(key)
        messages = self.host.model.asked(tag)[-1].messages
        return "\n".join(text for role, text in messages if role == "assistant")
