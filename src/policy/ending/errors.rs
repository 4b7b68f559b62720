//! Whether a failed turn was the session's own fault, or an outage that no reset would mend.
//!
//! A transcript records only the provider's status and words, so these are all there is to go by. What is not
//! recognised is not the session's fault.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A rate limit, a login, billing, the network, the server, or the choice of model.
    Outage,
    /// The conversation is too long or malformed.
    History,
    /// The provider refused the request, in words that do not say what was wrong with it.
    Refused,
    Unknown,
}

/// Some providers send these with status 400, and the gateway's own notes have no status.
#[rustfmt::skip]
const OF_AN_OUTAGE: &[&str] = &[
    // Limits.
    "rate limit", "ratelimit", "too many requests", "quota", "throttl", "resource exhausted", "usage limit",
    "per minute", "per day", "cooldown", "limit reached",
    // Billing.
    "billing", "credit", "balance", "payment", "subscription", "spend limit", "spending limit", "extra usage", "budget",
    // Logins.
    "api key", "apikey", "authenticat", "unauthorized", "forbidden", "permission", "access denied", "credential",
    "oauth", "expired", "invalid token", "deactivated", "disabled", "suspended",
    // The network and the server.
    "timeout", "timed out", "deadline", "connection", "network", "fetch failed", "socket", "econn", "enotfound",
    "overload", "capacity", "unavailable", "server error", "internal error", "bad gateway", "upstream", "try again later",
    // Settings that all sessions share.
    "model not found", "unknown model", "invalid model", "valid model", "no such model", "does not exist",
    "decommissioned", "deprecated", "unsupported parameter", "unsupported value", "unknown parameter",
    "unrecognized request", "location is not supported", "invalid schema", "input schema",
    // The same, from Chinese providers: limit, quota, balance, arrears, login, key, timeout, busy.
    "频", "额度", "配额", "余额", "欠费", "认证", "鉴权", "密钥", "超时", "繁忙",
];

#[rustfmt::skip]
const OF_THE_HISTORY: &[&str] = &[
    "context overflow", "context length", "context window", "context size", "too long", "too large", "too many tokens",
    "maximum number of tokens", "tool use", "tool result", "tool call", "function call", "function response",
    "roles must alternate", "role ordering", "message ordering", "incorrect role", "must end with a user",
    "thinking block", "signature", "item with id", "content blocks must", "could not process image", "image exceeds",
    "conversation state", "session transcript", "session history",
];

impl Cause {
    pub fn of(error: &str) -> Self {
        // Providers write `rate_limit`, `rate-limit` and "rate limit".
        let words = error.to_lowercase().replace(['_', '-'], " ").replace('`', "");
        let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        match status(&words) {
            Some(401..=403 | 405..=412 | 414..=421 | 423..) => Self::Outage,
            _ if has_any(OF_AN_OUTAGE) => Self::Outage,
            _ if has_any(OF_THE_HISTORY) => Self::History,
            Some(404) => Self::Outage,
            Some(_) => Self::Refused,
            None if has_any(&["invalid request", "invalid argument", "rejected the request"]) => Self::Refused,
            None => Self::Unknown,
        }
    }
}

/// An HTTP status of 400 or more: at the start, as the gateway writes it, or after a word that announces one.
fn status(words: &str) -> Option<u16> {
    let mut before = None;
    for word in words.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        if matches!(before, None | Some("http" | "status" | "code" | "error"))
            && let Ok(status @ 400..=599) = word.parse()
        {
            return Some(status);
        }
        before = Some(word);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_of_this_conversation_is_the_sessions_fault() {
        let outages = [
            "429 slow down",
            "500 boom",
            "529 {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}",
            "500 the request exceeds the available context size",
            "401 nope",
            "400 Your credit balance is too low",
            "400 API key not valid. Please pass a valid API key.",
            "400 Unsupported parameter: 'max_tokens'",
            "404 The model `m1` does not exist",
            "404 status code (no body)",
            "413 Request too large for model on tokens per minute (TPM): Limit 6000, Requested 9000",
            "Connection error.",
            "Request timed out.",
            "⚠️ mock/m1 request failed (request timed out, HTTP 500). This is usually temporary — try again shortly.",
            "Inline API key for provider \"mock\" is temporarily disabled after a provider auth/billing failure.",
            "{\"error\":{\"code\":503,\"message\":\"The prompt is too long to wait for\"}}",
            "Cloud Code Assist API error (429): later",
        ];
        let histories = [
            "400 messages.3: `tool_use` ids were found without `tool_result` blocks immediately after: toolu_01",
            "400 prompt is too long: 213000 tokens > 200000 maximum",
            "400 This model's maximum context length is 128000 tokens. However, your messages resulted in 429 more",
            "400 messages.1.content.0: Invalid `signature` in `thinking` block",
            "404 Item with id 'rs_1' not found.",
            "Context overflow: prompt too large for the model. Try /reset (or /new) to start a fresh session",
        ];
        let refusals =
            ["400 Something odd", "LLM request failed: provider rejected the request schema or tool payload."];
        for (errors, cause) in [
            (&outages[..], Cause::Outage),
            (&histories, Cause::History),
            (&refusals, Cause::Refused),
            (&["", "terminated", "An unknown error occurred", "read 400 bytes"], Cause::Unknown),
        ] {
            errors.iter().for_each(|error| assert_eq!(Cause::of(error), cause, "{error}"));
        }
    }
}
