"""Sends webhooks that the makers' own libraries have signed, and checks the gateway's answers.

Usage: webhook_senders.py GATEWAY_URL SECRET PREVIOUS_SECRET. Each scheme has a route of its name, in lower case.
"""

import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime

import httpx2
from slack_sdk.signature import SignatureVerifier
from standardwebhooks.webhooks import Webhook
from stripe import WebhookSignature

GATEWAY, SECRET, PREVIOUS_SECRET = sys.argv[1:]
Headers = dict[str, str]


def stripe(secret: str, body: str, seconds: int) -> Headers:
    return {"stripe-signature": WebhookSignature.generate_signature_header(body, secret, seconds)}


def slack(secret: str, body: str, seconds: int) -> Headers:
    signature = SignatureVerifier(secret).generate_signature(timestamp=str(seconds), body=body)
    return {"x-slack-signature": signature or "", "x-slack-request-timestamp": str(seconds)}


def standardwebhooks(secret: str, body: str, seconds: int) -> Headers:
    signature = Webhook(secret).sign("msg_1", datetime.fromtimestamp(seconds, UTC), body)
    # A sender that is changing its secret lists a signature for each.
    other = Webhook("whsec_b3RoZXI=").sign("msg_1", datetime.fromtimestamp(seconds, UTC), body)
    return {
        "webhook-id": "msg_1",
        "webhook-timestamp": str(seconds),
        "webhook-signature": f"{other} {signature}",
    }


def check(sign: Callable[[str, str, int], Headers]) -> None:
    now, text, long_text = int(time.time()), "text=caf\u00e9", "x" * (3 << 20)
    for secret, signed, sent, seconds, status in [
        (SECRET, text, text, now, 200),
        (SECRET, long_text, long_text, now, 200),
        (PREVIOUS_SECRET, text, text, now - 240, 200),
        (SECRET, text, "forged", now, 401),
        (SECRET, text, "", now, 401),
        ("whsec_d3Jvbmc=", "forged", "forged", now, 401),
        (SECRET, "forged", "forged", now - 360, 401),
        (SECRET, "forged", "forged", now + 360, 401),
    ]:
        headers = {**sign(secret, signed, seconds), "content-type": "application/x-www-form-urlencoded"}
        reply = httpx2.post(f"{GATEWAY}/{sign.__name__}", headers=headers, content=sent, timeout=60)
        assert reply.status_code == status, (sign.__name__, secret, sent[:20], seconds - now, reply.text)


if __name__ == "__main__":
    for scheme in [stripe, slack, standardwebhooks]:
        check(scheme)
