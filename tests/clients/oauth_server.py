"""An OAuth server that registers any client, and gives it a token with the scopes that it asks for.

Usage: oauth_server.py PORT.
"""

import sys
import time
from urllib.parse import urlencode

import jwt
import uvicorn
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

PORT = int(sys.argv[1])
ISSUER = f"http://127.0.0.1:{PORT}"
KEY = ec.generate_private_key(ec.SECP256R1())


async def metadata(_request: Request) -> Response:
    return JSONResponse(
        {
            "issuer": ISSUER,
            "jwks_uri": f"{ISSUER}/keys",
            "registration_endpoint": f"{ISSUER}/register",
            "authorization_endpoint": f"{ISSUER}/authorize",
            "token_endpoint": f"{ISSUER}/token",
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none"],
        }
    )


async def keys(_request: Request) -> Response:
    return JSONResponse({"keys": [ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True)]})


async def register(request: Request) -> Response:
    return JSONResponse({**await request.json(), "client_id": "client"}, status_code=201)


async def authorize(request: Request) -> Response:
    """The code is the list of scopes."""
    query = request.query_params
    return RedirectResponse(
        f"{query['redirect_uri']}?{urlencode({'code': query['scope'], 'state': query['state']})}"
    )


async def token(request: Request) -> Response:
    form = await request.form()
    scope = form.get("code") or form["scope"]
    claims = {
        "iss": ISSUER,
        "sub": "ann",
        "aud": form["resource"],
        "scope": scope,
        "exp": int(time.time()) + 600,
    }
    return JSONResponse(
        {"access_token": jwt.encode(claims, KEY, "ES256"), "token_type": "Bearer", "expires_in": 600}
    )


app = Starlette(
    routes=[
        Route("/.well-known/oauth-authorization-server", metadata),
        Route("/.well-known/openid-configuration", metadata),
        Route("/keys", keys),
        Route("/register", register, methods=["POST"]),
        Route("/authorize", authorize),
        Route("/token", token, methods=["POST"]),
    ]
)

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=PORT, access_log=False)
