//! Where the known providers of language models state a reply's usage.
//!
//! | API | Place | Input |
//! |---|---|---|
//! | OpenAI's chat and embeddings | `usage` | `prompt_tokens`, with the cached |
//! | OpenAI's Responses | `usage`, or `response/usage` in a stream | `input_tokens`, with the cached |
//! | Anthropic | `usage`, and first `message/usage` in a stream | `input_tokens`, without the cached |
//! | Gemini | `usageMetadata`, also in the items of a list | `promptTokenCount`, with the cached |
//! | Bedrock | `usage`, or the reply's headers | `inputTokens`, without the cached |

use crate::engine::limit::tokens::Tokens;

/// The most that each number has been, since a stream reports running totals.
#[derive(Debug, Default)]
pub(super) struct Reported {
    prompt: Option<u64>,
    input: Option<u64>,
    tool_input: Option<u64>,
    cached_within: Option<u64>,
    cache_read: Option<u64>,
    cache_written: Option<u64>,
    output: Option<u64>,
    total: Option<u64>,
    /// A number has come that is no stream's opening one.
    pub(super) has_later_number: bool,
}

impl Reported {
    pub(super) fn read_head(&mut self, header: &dyn Fn(&str) -> Vec<u8>) {
        let count = |name: &str| {
            str::from_utf8(&header(&format!("x-amzn-bedrock-{name}-token-count"))).ok()?.parse().ok()
        };
        if let Some(input) = count("input") {
            (self.input, self.output) = (Some(input), count("output"));
            (self.cache_read, self.cache_written) = (count("cache-read-input"), count("cache-write-input"));
            self.has_later_number = true;
        }
    }

    /// `keys` lead to the number from the top of a document.
    pub(super) fn take(&mut self, keys: &[&[u8]], number: impl FnOnce() -> Option<u64>) {
        let (is_opening, keys) = match keys {
            [b"message", rest @ ..] => (true, rest),
            [b"response", rest @ ..] => (false, rest),
            _ => (false, keys),
        };
        let most = match keys {
            [b"usage", b"prompt_tokens"] | [b"usageMetadata", b"promptTokenCount"] => &mut self.prompt,
            [b"usage", b"input_tokens" | b"inputTokens"] => &mut self.input,
            [b"usageMetadata", b"toolUsePromptTokenCount"] => &mut self.tool_input,
            [b"usage", b"prompt_tokens_details" | b"input_tokens_details", b"cached_tokens"]
            | [b"usage", b"prompt_cache_hit_tokens"]
            | [b"usageMetadata", b"cachedContentTokenCount"] => &mut self.cached_within,
            [b"usage", b"cache_read_input_tokens" | b"cacheReadInputTokens"] => &mut self.cache_read,
            [b"usage", b"cache_creation_input_tokens" | b"cacheWriteInputTokens"] => &mut self.cache_written,
            [b"usage", b"completion_tokens" | b"output_tokens" | b"outputTokens"]
            | [b"usageMetadata", b"candidatesTokenCount"] => &mut self.output,
            [b"usage", b"total_tokens" | b"totalTokens"] | [b"usageMetadata", b"totalTokenCount"] => {
                &mut self.total
            }
            _ => return,
        };
        *most = (*most).max(number());
        self.has_later_number |= !is_opening;
    }

    /// `None` if the reply has reported nothing.
    pub(super) fn tokens(&self) -> Option<Tokens> {
        self.prompt.or(self.input).or(self.output).or(self.total)?;
        let sum = |parts: &[Option<u64>]| {
            parts.iter().flatten().fold(0, |sum: u64, part| sum.saturating_add(*part))
        };
        // A server that translates Anthropic's replies keeps its names beside a count that has them already.
        let input = match self.prompt {
            Some(_) => sum(&[self.prompt, self.tool_input]),
            None => sum(&[self.input, self.cache_read, self.cache_written]),
        };
        let total = sum(&[Some(input), self.output]).max(sum(&[self.total]));
        // Some count their reasoning only in the total, and charge for it as output.
        let output = total - input;
        Some(Tokens {
            input,
            output,
            cached: sum(&[self.cached_within.max(self.cache_read)]).min(input),
            total,
        })
    }
}
