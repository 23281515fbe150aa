"""Calls llm_server.py through a gateway with the real SDKs, and checks what each call is charged.

Usage: llm_clients.py GATEWAY_URL SERVER_URL. tests/tests/hub/sdks.rs has the routes and their limits.
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any

import anthropic
import httpx2
import openai
from google import genai
from google.genai import errors as gemini_errors
from google.genai import types as gemini_types

from llm_server import CACHED, INPUT, OUTPUT, TEXT

GATEWAY, SERVER = sys.argv[1:]
HELLO: Any = [{"role": "user", "content": "hello"}]
WAIT: Any = [{"role": "user", "content": "wait"}]


@dataclass(frozen=True)
class Usage:
    input: int
    output: int
    cached: int


def openai_client(route: str) -> openai.OpenAI:
    return openai.OpenAI(base_url=f"{GATEWAY}/{route}/v1", api_key="key")


def chat_usage(usage: openai.types.CompletionUsage | None) -> Usage:
    assert usage and usage.prompt_tokens_details
    return Usage(usage.prompt_tokens, usage.completion_tokens, usage.prompt_tokens_details.cached_tokens or 0)


def chat(route: str) -> Usage:
    return chat_usage(openai_client(route).chat.completions.create(model="small", messages=HELLO).usage)


def chat_stream(route: str) -> Usage:
    chunks = openai_client(route).chat.completions.create(model="small", messages=HELLO, stream=True)
    # This usual loop would fail on the event with the usage, which the client has not asked for.
    assert [chunk.choices[0].delta.content for chunk in chunks] == [TEXT] * 3
    return Usage(INPUT, OUTPUT, CACHED)


def chat_stream_with_usage(route: str) -> Usage:
    chunks = openai_client(route).chat.completions.create(
        model="small", messages=HELLO, stream=True, stream_options={"include_usage": True}
    )
    return chat_usage(list(chunks)[-1].usage)


def response_usage(usage: openai.types.responses.ResponseUsage | None) -> Usage:
    assert usage
    return Usage(usage.input_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens)


def response(route: str) -> Usage:
    return response_usage(openai_client(route).responses.create(model="small", input="hello").usage)


def response_stream(route: str) -> Usage:
    with openai_client(route).responses.stream(model="small", input="hello") as events:
        return response_usage(events.get_final_response().usage)


def embedding(route: str) -> Usage:
    return Usage(
        openai_client(route).embeddings.create(model="small", input="hello").usage.total_tokens, 0, 0
    )


def anthropic_client(route: str) -> anthropic.Anthropic:
    return anthropic.Anthropic(base_url=f"{GATEWAY}/{route}", api_key="key")


def message_usage(usage: anthropic.types.Usage) -> Usage:
    cached = usage.cache_read_input_tokens or 0
    return Usage(
        usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0), usage.output_tokens, cached
    )


def message(route: str) -> Usage:
    return message_usage(
        anthropic_client(route).messages.create(model="small", max_tokens=9, messages=HELLO).usage
    )


def message_stream(route: str) -> Usage:
    with anthropic_client(route).messages.stream(model="small", max_tokens=9, messages=HELLO) as events:
        return message_usage(events.get_final_message().usage)


def gemini_client(route: str) -> genai.Client:
    return genai.Client(api_key="key", http_options=gemini_types.HttpOptions(base_url=f"{GATEWAY}/{route}"))


def gemini_usage(reply: gemini_types.GenerateContentResponse) -> Usage:
    usage = reply.usage_metadata
    assert usage and usage.prompt_token_count and usage.total_token_count
    output = usage.total_token_count - usage.prompt_token_count
    return Usage(usage.prompt_token_count, output, usage.cached_content_token_count or 0)


def gemini(route: str) -> Usage:
    with gemini_client(route) as client:
        return gemini_usage(client.models.generate_content(model="small", contents="hello"))


def gemini_stream(route: str) -> Usage:
    with gemini_client(route) as client:
        return gemini_usage(list(client.models.generate_content_stream(model="small", contents="hello"))[-1])


CALLS: list[Callable[[str], Usage]] = [
    chat,
    chat_stream,
    chat_stream_with_usage,
    response,
    response_stream,
    embedding,
    message,
    message_stream,
    gemini,
    gemini_stream,
]


def remaining(route: str) -> int:
    """The request gets an error, which costs nothing."""
    reply = httpx2.post(f"{GATEWAY}/{route}/none", json={"model": "small"})
    assert reply.status_code == 404, reply.text
    return int(reply.headers["x-ratelimit-remaining"])


def each_call_is_charged_what_its_reply_says() -> None:
    costs: dict[str, Callable[[Usage], int]] = {
        "tokens": lambda usage: usage.input + usage.output,
        "money": lambda usage: usage.input + 1_000 * usage.output + 1_000_000 * usage.cached,
    }
    for route, cost in costs.items():
        for call in CALLS:
            before = remaining(route)
            expected = cost(call(route))
            charged = before - remaining(route)
            assert charged == expected > 0, f"{call.__name__} on {route}: {charged}, not {expected}"


def a_first_event_is_not_held_and_a_client_that_leaves_is_charged() -> None:
    before = remaining("tokens")
    with openai_client("tokens").chat.completions.create(model="small", messages=WAIT, stream=True) as chunks:
        assert next(chunks).choices[0].delta.content == TEXT
    deadline = time.monotonic() + 60
    while before - remaining("tokens") != 100:
        assert time.monotonic() < deadline, before - remaining("tokens")


def parallel_calls_cannot_overdraw_a_budget() -> None:
    client = openai_client("reserved")
    with ThreadPoolExecutor(20) as pool:
        calls = [
            pool.submit(client.chat.completions.create, model="small", messages=WAIT, max_tokens=1000)
            for _ in range(20)
        ]
        finished = as_completed(calls, timeout=60)
        for _ in range(19):
            assert isinstance(next(finished).exception(), openai.RateLimitError)
        while not all(call.done() for call in calls):
            httpx2.get(f"{SERVER}/release")
        assert next(finished).exception() is None
    assert remaining("reserved") == 1500 - INPUT - OUTPUT


def an_empty_budget_fails_each_client_at_once() -> None:
    for route, call in [
        ("empty", chat),
        ("empty", message),
        ("empty", gemini),
        ("plain", chat),
        ("plain", message),
    ]:
        try:
            call(route)
        except (openai.RateLimitError, anthropic.RateLimitError) as error:
            assert error.request.headers["x-stainless-retry-count"] == "0"
            assert route == "plain" or 'over the limit "all"' in str(error.body), error
        except gemini_errors.ClientError as error:
            assert error.code == 429 and 'over the limit "all"' in str(error.message), error
        else:
            raise AssertionError(f"{call.__name__} has passed")


if __name__ == "__main__":
    each_call_is_charged_what_its_reply_says()
    a_first_event_is_not_held_and_a_client_that_leaves_is_charged()
    parallel_calls_cannot_overdraw_a_budget()
    an_empty_budget_fails_each_client_at_once()
