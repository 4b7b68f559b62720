//! What an error points at.
//!
//! A transcript records only the provider's status and words. An error points at the conversation only if it names
//! something that a fresh conversation would not send: a stored item, an image, a later message, or the size of the
//! whole. A topic is not enough, as "tool use" and "too large" are also said of settings.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// What the conversation holds, or its size.
    Conversation,
    /// The model was reached, and refused or said nothing. The conversation or a setting could be why.
    Unexplained,
    /// The model, a parameter, the tools or the system prompt.
    Setting,
    /// A limit, a login, billing, the network or the server.
    Service,
    Timeout,
    Unknown,
}

/// Each pattern is a list of alternatives, and is matched against [`words`].
fn any_of(alternatives: &[&str]) -> Regex {
    Regex::new(&alternatives.join("|")).expect("it is a pattern")
}

/// These come with any status, and may go on to advise a shorter prompt.
static ACCOUNT_LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        "rate ?limit|too many requests|quota|throttl|resource exhausted|(usage|spend|spending) limit|cooldown",
        "per (min|hour|day)| tpm |billing|credit|balance|payment|subscription|extra usage|free tier",
        // Frequency, allowance, quota, balance, arrears.
        "频|额度|配额|余额|欠费",
    ])
});

/// Something that an earlier turn left behind. Proxies pass these on under a status of their own.
static STORED_CONTENT: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        // A tool call or its result.
        " tool (use|call|result) ids? | call id | tool use (input|name) |tool calls [0-9]+ function ",
        "no tool (output|call) found|without (a )?tool result|tool ?result blocks",
        "role tool must be|must be followed by tool messages|function (call|response) (turn|parts)",
        "tool result s tool id|toolresult |number of function calls and responses|tool call function arguments",
        // Reasoning that is sent back.
        "signature in thinking|thought signature is not valid|(corrupted|invalid) thought signature",
        "thinking blocks .*cannot be modified|encrypted content| item (with )?id |item .* provided without its required",
        // An attachment.
        "image (input|url|exceeds|dimensions?|source|in the conversation)|process (input )?image|(invalid|unsupported) image",
        "too many images|pdf (pages|specified)",
        // An empty message.
        "content blocks must|must have non empty content|content ?block .*(empty|blank)|text content is empty",
        CONTENT_FILTER,
    ])
});

/// A content filter's verdict on the input.
const CONTENT_FILTER: &str = "considered high risk|input (data )?may contain inappropriate|content exists risk";

/// Whether the provider refused what the conversation says, rather than its form or size.
pub fn is_of_content_filter(error: &str) -> bool {
    static VERDICT: LazyLock<Regex> = LazyLock::new(|| any_of(&[CONTENT_FILTER]));
    VERDICT.is_match(&words(error))
}

/// The order of the messages. Some models' templates refuse that of every conversation.
static ORDER: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        "must alternate|(role|message) ordering|incorrect role information|must end with a user|role [a-z]+ after role",
        "rejected the conversation state|session history looks corrupt",
    ])
});

/// It outranks whatever else the error names: a place in the tools or the system prompt, or a field that the gateway
/// puts into every message of its kind.
static SHARED_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        " tools [0-9]+ |schema for function|function declarations| system ([0-9]+|text) ",
        "property .* is unsupported|extra inputs|(unknown|unsupported|unrecognized) (parameter|field|name)",
        "encrypted content is not supported",
    ])
});

/// The model wants a field that the gateway is not set up to send back, or the conversation was begun with another.
static MISSING_REASONING: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&["reasoning content .*(missing|passed back)|missing (a )?(thought signature|reasoning content)"])
});

/// A part of the request that is the same in every conversation, or something that the model cannot do.
static SHARED_PART: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        " tools | tool choice |(invalid|input|json|match) schema|system (prompt|message|instruction)",
        " developer |initial prompt| n keep | max (completion |output |new )?tokens | temperature | top [pk] ",
        "reasoning effort|budget tokens| beta | header ",
        "(not|n t) (currently )?(support|enabled|permitted)|unsupported|no endpoints|too small|decommissioned|deprecated",
        "(unknown|unrecognized) (request )?(parameter|argument|field|name|model)|(invalid|valid|no such) model",
        "model .*(not found|not exist|is unavailable)",
    ])
});

static SIZE: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        "context (overflow|length exceeded|window exceeded)|maximum (context|prompt) length",
        "exceed(s|ed)? ([a-z]+ ){0,4}(context (window|length|size|limit)|token limit)|context window exceeds",
        " (prompt|input|conversation|request|request entity|payload) (is )?too (long|large)",
        "(input|prompt) token count .*exceeds|range of input length|longer than the model s context",
    ])
});

/// An error on size that lays it to the system prompt, the tools or the room kept for the answer.
static FIXED_SIZE: LazyLock<Regex> =
    LazyLock::new(|| any_of(&["too small|initial prompt| n keep |system prompt|tokens is too large"]));

static SERVICE: LazyLock<Regex> = LazyLock::new(|| {
    any_of(&[
        "api ?key|authenticat|unauthorized|forbidden|permission|access denied|credential|oauth|expired|invalid token",
        "request signature|deactivated|disabled|suspended|limit reached|budget",
        "connection|network|fetch failed|socket|econn|enotfound",
        "overload|capacity|unavailable|server error|internal error|bad gateway|upstream|try again later",
        // Login, authorisation, key, busy.
        "认证|鉴权|密钥|繁忙",
    ])
});

/// Stands in for status 400, where none is given.
static REFUSAL: LazyLock<Regex> =
    LazyLock::new(|| any_of(&["invalid (request|argument)|rejected the request|validation ?(exception|error)"]));

static TIMEOUT: LazyLock<Regex> = LazyLock::new(|| any_of(&["timeout|timed out|deadline|超时"]));

/// A window of this size may not hold the gateway's system prompt and tools, even with no conversation. They take
/// about 31,000 tokens by <https://github.com/openclaw/openclaw/pull/123701>.
const SMALL_WINDOW: u64 = 32_768;
/// The places before it hold the system prompt and the first exchange, which every conversation has.
const FIRST_OWN_PLACE: u64 = 3;

impl Cause {
    pub fn of(error: &str) -> Self {
        let words = words(error);
        let (status, says) = (status(&words), |pattern: &Regex| pattern.is_match(&words));
        match status {
            Some(402 | 429 | 503 | 529) => Self::Service,
            _ if says(&ACCOUNT_LIMIT) => Self::Service,
            _ if says(&MISSING_REASONING) => Self::Unexplained,
            _ if says(&SHARED_FIELD) => Self::Setting,
            _ if says(&STORED_CONTENT) => Self::Conversation,
            _ if says(&SIZE) => Self::of_size(&words),
            _ if says(&SHARED_PART) => Self::Setting,
            _ if says(&ORDER) || names_a_later_message(error) => Self::Conversation,
            _ if says(&TIMEOUT) => Self::Timeout,
            _ if says(&SERVICE) => Self::Service,
            Some(404) => Self::Setting,
            Some(400 | 413 | 422) => Self::Unexplained,
            Some(_) => Self::Service,
            None if says(&REFUSAL) => Self::Unexplained,
            None => Self::Unknown,
        }
    }

    fn of_size(words: &str) -> Self {
        static WINDOW: LazyLock<Regex> = LazyLock::new(|| {
            any_of(&[
                "(?:context (?:length|size|window)|n ctx|maximum prompt length) (?:is |of |only )*([0-9]+) ",
                "(?:token limit|tokens allowed|exceeds the limit) (?:is |of )?([0-9]+) ",
                // "N tokens > WINDOW maximum", "[1, WINDOW]" and "N + ANSWER > WINDOW".
                "(?:too long [0-9]+ tokens|length should be 1|context limit [0-9]+ [0-9]+) ([0-9]+) ",
            ])
        });
        static FOR_ANSWER: LazyLock<Regex> = LazyLock::new(|| {
            any_of(&[
                " ([0-9]+) (?:tokens )?(?:(?:in|for) the (?:completion|output)|output tokens)",
                " max (?:completion |output |new )?tokens ([0-9]+) ",
                " context limit [0-9]+ ([0-9]+) [0-9]+ ",
            ])
        });
        let (window, for_answer) = (number(&WINDOW, words), number(&FOR_ANSWER, words));
        let answer_takes_most = window.zip(for_answer).is_some_and(|(window, answer)| answer > window / 2);
        if answer_takes_most || FIXED_SIZE.is_match(words) {
            Self::Setting
        } else if window.is_some_and(|window| window <= SMALL_WINDOW) {
            Self::Unexplained
        } else {
            Self::Conversation
        }
    }
}

/// In lower case, with one space before and after each: providers write `rate_limit`, `rate-limit` and "Rate limit".
fn words(error: &str) -> String {
    static THOUSANDS: LazyLock<Regex> = LazyLock::new(|| any_of(&["([0-9]),([0-9]{3})"]));
    let error = THOUSANDS.replace_all(error, "$1$2").to_lowercase();
    let words = error.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.fold(" ".to_owned(), |text, word| text + word + " ")
}

/// Each of the pattern's alternatives has one group.
fn number(pattern: &Regex, text: &str) -> Option<u64> {
    let groups = pattern.captures(text)?;
    let group = groups.iter().skip(1).flatten().next()?;
    group.as_str().parse().ok()
}

/// An HTTP status of 400 or more: at the start, as the gateway writes it, or after a word that announces one.
fn status(words: &str) -> Option<u64> {
    static STATUS: LazyLock<Regex> = LazyLock::new(|| any_of(&["(?:^| http| status| code| error) ([45][0-9][0-9]) "]));
    number(&STATUS, words)
}

/// As in `messages.12`, `input[12]` or `['messages', 12]`.
fn names_a_later_message(error: &str) -> bool {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| any_of(&[r#"(?:messages|input|contents)(?:\.|\[|["'], ?)([0-9]+)"#]));
    number(&PLACE, error).is_some_and(|place| place >= FIRST_OWN_PLACE)
}

/// Of an error that points at the conversation: it singles nothing out, so a model that cannot take even a fresh
/// conversation might say the same.
pub fn could_be_said_of_any(error: &str) -> bool {
    static SINGLES_OUT: LazyLock<Regex> = LazyLock::new(|| any_of(&["image|pdf|signature|encrypted| item "]));
    let words = words(error);
    let has_large_figure = words.split(' ').filter_map(|word| word.parse().ok()).any(|n: u64| n > SMALL_WINDOW);
    !(names_a_later_message(error) || SINGLES_OUT.is_match(&words) || (has_large_figure && SIZE.is_match(&words)))
}

pub fn is_timeout(error: &str) -> bool {
    TIMEOUT.is_match(&words(error))
}

/// The same for errors that differ only in numbers and ids.
pub fn wording(error: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    words(error).split(' ').filter(|word| !word.contains(char::is_numeric)).for_each(|word| word.hash(&mut hasher));
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overflow_is_judged_by_its_figures_in_every_wording() {
        for wording in [
            "400 prompt is too long: 213000 tokens > WINDOW maximum",
            "400 The input token count (213000) exceeds the maximum number of tokens allowed (WINDOW).",
            "400 Invalid request: Your request exceeded model token limit: WINDOW",
            "400 Range of input length should be [1, WINDOW]",
            "400 This model's maximum prompt length is WINDOW but the request contains 213000 tokens.",
            "400 prompt token count of 213000 exceeds the limit of WINDOW",
            "400 input length and `max_tokens` exceed context limit: 213000 + 1024 > WINDOW, decrease input length",
        ] {
            let causes = ["8192", "200000"].map(|window| Cause::of(&wording.replace("WINDOW", window)));
            assert_eq!(causes, [Cause::Unexplained, Cause::Conversation], "{wording}");
        }
        for error in [
            "400 input length and `max_tokens` exceed context limit: 20000 + 190000 > 200000, decrease input length",
            "400 max_tokens (200000) exceeds the model's context window (131072)",
        ] {
            assert_eq!(Cause::of(error), Cause::Setting, "{error}");
        }
    }
}
