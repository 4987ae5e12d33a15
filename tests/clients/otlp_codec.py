"""
Encodes and decodes OTLP with the classes of OpenTelemetry's own opentelemetry-proto. Each line of
JSON that it reads is answered by one. It refuses a field that the published schema lacks.
"""

import json
import sys

from google.protobuf import json_format
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service

for line in sys.stdin:
    kind, given = json.loads(line)
    message = getattr(service, f"ExportProfilesService{kind}")()
    if isinstance(given, dict):
        answer = json_format.ParseDict(given, message).SerializeToString().hex()
    else:
        message.ParseFromString(bytes.fromhex(given))
        size = message.ByteSize()
        message.DiscardUnknownFields()
        answer = json_format.MessageToDict(message) if message.ByteSize() == size else None
    print(json.dumps(answer), flush=True)
