"""Real OpenClaw gateways in scratch homes, with a mock model and a mock Telegram on loopback."""
