"""Uses mcp_server.py with the real client, through a gateway that has the policy of docs/mcp.md.

Usage: mcp_client.py MCP_URL ISSUER_URL. It runs `read_note` and `delete_note` once in each mode.
"""

import asyncio
import sys
from typing import Literal

import httpx2
from mcp import Client, MCPError
from mcp.client.oauth import BrowserAuth, ClientCredentialsAuth

URL, ISSUER = sys.argv[1:]
Mode = Literal["legacy", "2026-07-28"]
MODES: list[Mode] = ["legacy", "2026-07-28"]
visits: list[asyncio.Task[httpx2.Response]] = []


async def visit(url: str) -> None:
    """The issuer approves at once, so following its redirects is all that a user would do."""
    visits.append(asyncio.create_task(asyncio.to_thread(httpx2.get, url, follow_redirects=True)))


async def tool_names(client: Client) -> list[str]:
    return [tool.name for tool in (await client.list_tools()).tools]


async def a_reader_finds_the_issuer_and_cannot_delete(mode: Mode) -> None:
    async with Client(URL, mode=mode, auth=BrowserAuth("reader", open_url=visit)) as client:
        assert await tool_names(client) == ["read_note"]
        try:
            await client.call_tool("delete_note")
        except MCPError as error:
            assert 'denied by the rule "tools"' in str(error), error
        else:
            raise AssertionError("the forbidden tool has run")
        assert not (await client.call_tool("read_note")).is_error


async def a_writer_can_delete(mode: Mode) -> None:
    scopes = ["notes:read", "notes:write"]
    auth = ClientCredentialsAuth(
        URL, issuer=ISSUER, client_id="writer", client_secret="secret", scopes=scopes
    )
    async with Client(URL, mode=mode, auth=auth) as client:
        assert await tool_names(client) == ["read_note", "delete_note"]
        assert not (await client.call_tool("delete_note")).is_error


async def main() -> None:
    for mode in MODES:
        await a_reader_finds_the_issuer_and_cannot_delete(mode)
        await a_writer_can_delete(mode)


if __name__ == "__main__":
    asyncio.run(asyncio.wait_for(main(), timeout=60))
