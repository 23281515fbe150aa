"""Serves SpiceDB's CheckPermission with its makers' own definitions. Only alice may view the document `plan`."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from authzed.api.v1 import CheckPermissionRequest, CheckPermissionResponse, ZedToken
from authzed.api.v1.permission_service_pb2_grpc import (
    PermissionsServiceServicer,
    add_PermissionsServiceServicer_to_server,
)


class Permissions(PermissionsServiceServicer):
    def CheckPermission(
        self, request: CheckPermissionRequest, context: grpc.ServicerContext
    ) -> CheckPermissionResponse:
        if dict(context.invocation_metadata()).get("authorization") != "Bearer preshared":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "the key is wrong")
        who, what = request.subject.object, request.resource
        asked = (who.object_type, who.object_id, request.permission, what.object_type, what.object_id)
        if what.object_id == "broken":
            context.abort(grpc.StatusCode.INTERNAL, "the store is down")
        is_allowed = asked == ("user", "alice", "view", "document", "plan")
        answers = CheckPermissionResponse
        answer = answers.PERMISSIONSHIP_HAS_PERMISSION if is_allowed else answers.PERMISSIONSHIP_NO_PERMISSION
        return CheckPermissionResponse(checked_at=ZedToken(token="revision-1"), permissionship=answer)


server = grpc.server(ThreadPoolExecutor(2))
# The generated class answers UNIMPLEMENTED to the other calls, though its stubs call them abstract.
add_PermissionsServiceServicer_to_server(Permissions(), server)  # type: ignore[abstract]
server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
server.start()
print("ready", flush=True)
server.wait_for_termination()
