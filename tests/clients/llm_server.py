"""Plays the APIs of OpenAI, Anthropic and Gemini on loopback. Each reply is made from the SDK's own type.

Usage: llm_server.py PORT. A path may have any prefix. If the prompt is "wait", the reply stops after its first
event, or before it starts, until there is a request for /release.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from typing import Any

import uvicorn
from anthropic import types as anthropic
from anthropic.types.raw_message_delta_event import Delta
from google.genai import types as gemini
from openai import types as openai
from openai.types import chat, responses
from openai.types.chat import chat_completion, chat_completion_chunk
from openai.types.completion_usage import PromptTokensDetails
from openai.types.create_embedding_response import Usage as EmbeddingUsage
from openai.types.responses.response_usage import InputTokensDetails, OutputTokensDetails
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

# The input includes the cached tokens.
INPUT, CACHED, OUTPUT = 700, 300, 500
# A scanner that looked for the name anywhere would find this.
TEXT = '"usage": {"total_tokens": 1}'

released = asyncio.Event()


def json_text(model: BaseModel) -> str:
    return model.model_dump_json(by_alias=True, exclude_unset=True)


def must_wait(body: dict[str, Any]) -> bool:
    return bool(body.get("messages", [{}])[0].get("content") == "wait")


async def whole(body: dict[str, Any], model: BaseModel) -> Response:
    if must_wait(body):
        await released.wait()
    return Response(json_text(model), media_type="application/json")


def stream(body: dict[str, Any], events: Sequence[BaseModel], end: str = "") -> Response:
    async def chunks() -> AsyncIterator[str]:
        for event in events:
            name = f"event: {event.type}\n" if hasattr(event, "type") else ""
            yield f"{name}data: {json_text(event)}\n\n"
            if must_wait(body):
                await released.wait()
        yield end

    return StreamingResponse(chunks(), media_type="text/event-stream")


async def chat_completions(request: Request) -> Response:
    body = await request.json()
    usage = openai.CompletionUsage(
        prompt_tokens=INPUT,
        completion_tokens=OUTPUT,
        total_tokens=INPUT + OUTPUT,
        prompt_tokens_details=PromptTokensDetails(cached_tokens=CACHED),
    )
    common: dict[str, Any] = {"id": "1", "created": 1, "model": body["model"]}
    if not body.get("stream"):
        message = chat.ChatCompletionMessage(role="assistant", content=TEXT)
        choice = chat_completion.Choice(index=0, finish_reason="stop", message=message)
        return await whole(
            body, chat.ChatCompletion(**common, object="chat.completion", choices=[choice], usage=usage)
        )
    common["object"] = "chat.completion.chunk"
    delta = chat_completion_chunk.Choice(index=0, delta=chat_completion_chunk.ChoiceDelta(content=TEXT))
    events = [chat.ChatCompletionChunk(**common, choices=[delta], usage=None)] * 3
    if body.get("stream_options", {}).get("include_usage"):
        events.append(chat.ChatCompletionChunk(**common, choices=[], usage=usage))
    return stream(body, events, "data: [DONE]\n\n")


async def create_response(request: Request) -> Response:
    body = await request.json()
    started = responses.Response(
        id="1",
        created_at=1,
        model=body["model"],
        object="response",
        output=[],
        parallel_tool_calls=False,
        tool_choice="none",
        tools=[],
        usage=None,
    )
    usage = responses.ResponseUsage(
        input_tokens=INPUT,
        input_tokens_details=InputTokensDetails(cached_tokens=CACHED, cache_write_tokens=0),
        output_tokens=OUTPUT,
        output_tokens_details=OutputTokensDetails(reasoning_tokens=100),
        total_tokens=INPUT + OUTPUT,
    )
    completed = started.model_copy(update={"usage": usage})
    if not body.get("stream"):
        return await whole(body, completed)
    events = [
        responses.ResponseCreatedEvent(type="response.created", sequence_number=0, response=started),
        responses.ResponseCompletedEvent(type="response.completed", sequence_number=1, response=completed),
    ]
    return stream(body, events)


async def embeddings(request: Request) -> Response:
    body = await request.json()
    data = [openai.Embedding(object="embedding", index=0, embedding=[0.5] * 100)]
    usage = EmbeddingUsage(prompt_tokens=INPUT, total_tokens=INPUT)
    return await whole(
        body, openai.CreateEmbeddingResponse(object="list", model=body["model"], data=data, usage=usage)
    )


async def messages(request: Request) -> Response:
    body = await request.json()
    inputs: dict[str, Any] = {
        "input_tokens": INPUT - CACHED - 50,
        "cache_read_input_tokens": CACHED,
        "cache_creation_input_tokens": 50,
    }

    def message(content: list[anthropic.ContentBlock], output: int) -> anthropic.Message:
        usage = anthropic.Usage(**inputs, output_tokens=output)
        return anthropic.Message(
            id="1", type="message", role="assistant", model=body["model"], content=content, usage=usage
        )

    text = anthropic.TextBlock(type="text", text=TEXT)
    if not body.get("stream"):
        return await whole(body, message([text], OUTPUT))
    # The last usage repeats the input, and its output includes the first.
    usage = anthropic.MessageDeltaUsage(**inputs, output_tokens=OUTPUT)
    events = [
        anthropic.RawMessageStartEvent(type="message_start", message=message([], 1)),
        anthropic.RawContentBlockStartEvent(type="content_block_start", index=0, content_block=text),
        anthropic.RawContentBlockStopEvent(type="content_block_stop", index=0),
        anthropic.RawMessageDeltaEvent(
            type="message_delta", delta=Delta(stop_reason="end_turn"), usage=usage
        ),
        anthropic.RawMessageStopEvent(type="message_stop"),
    ]
    return stream(body, events)


async def generate_content(request: Request) -> Response:
    def reply(output: int) -> gemini.GenerateContentResponse:
        usage = gemini.GenerateContentResponseUsageMetadata(
            prompt_token_count=INPUT,
            cached_content_token_count=CACHED,
            candidates_token_count=output - 100,
            thoughts_token_count=100,
            total_token_count=INPUT + output,
        )
        candidate = gemini.Candidate(content=gemini.Content(parts=[gemini.Part(text=TEXT)]))
        return gemini.GenerateContentResponse(candidates=[candidate], usage_metadata=usage)

    body = await request.json()
    if request.path_params["action"] == "generateContent":
        return await whole(body, reply(OUTPUT))
    return stream(body, [reply(101), reply(OUTPUT)])


async def not_found(request: Request) -> Response:
    await request.body()
    return Response(status_code=404)


async def release(_request: Request) -> Response:
    released.set()
    released.clear()
    return Response()


app = Starlette(
    routes=[
        Route("/{prefix:path}chat/completions", chat_completions, methods=["POST"]),
        Route("/{prefix:path}responses", create_response, methods=["POST"]),
        Route("/{prefix:path}embeddings", embeddings, methods=["POST"]),
        Route("/{prefix:path}messages", messages, methods=["POST"]),
        Route("/{prefix:path}models/{model}:{action}", generate_content, methods=["POST"]),
        Route("/release", release),
        Route("/{rest:path}", not_found, methods=["POST"]),
    ]
)

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=False)
