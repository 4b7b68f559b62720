"""What a user relies on, tried on one OpenClaw release, which is installed if it is missing.

    tests/gateway/run --scenario RELEASE [FOLDER]

The home is kept if FOLDER, a new one, is given. Each step gets one of these verdicts:

works     done, and the gateway's own view or next prompt shows it
refuses   the worker says why it will not do it, and the sessions are as they were
fails     no harm is done, but the worker breaks off with a raw error
WRONG     a false success, an untrue statement, a loss, or harm to the gateway
unsure    the scenario itself timed out, or could not go on; run it again

Exits with 0 only if every step works. The last line is the tally.
"""
