"""A real MCP server that knows nothing of OAuth. It prints the name of each tool that it runs.

Usage: mcp_server.py PORT json|stream.
"""

import sys

import uvicorn
from mcp.server import MCPServer

server = MCPServer("notes")


@server.tool()
def read_note() -> str:
    print("ran read_note", flush=True)
    return "a note"


@server.tool()
def delete_note() -> str:
    print("ran delete_note", flush=True)
    return "deleted"


if __name__ == "__main__":
    is_json = sys.argv[2] == "json"
    app = server.streamable_http_app(json_response=is_json, stateless_http=is_json)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=False)
