/* OTLP's request to export profiles. */
#pragma once

#include "collector/ingest/push.h"

/* `body` is not gzipped. */
bool export_call_read(Push *push, GBytes *body, bool is_json, GError **error);
