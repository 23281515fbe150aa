"""Prints a wristband's claims, once PyJWT has verified it. Usage: wristband.py KEYS_URL ISSUER ALGORITHM TOKEN."""

import json
import sys

import jwt

keys_url, issuer, algorithm, token = sys.argv[1:]
key = jwt.PyJWKClient(keys_url).get_signing_key_from_jwt(token)
print(
    json.dumps(
        jwt.decode(token, key, algorithms=[algorithm], issuer=issuer, options={"require": ["exp", "sub"]})
    )
)
