"""The worker beside a running gateway. The tests of one release share it, each with its own chats."""
