/* Pyroscope's Push, which Alloy and the SDKs for Python, Ruby and Rust use. */
#pragma once

#include "collector/ingest/push.h"
#include "push.pb-c.h"

bool push_call_read(Push *push, const Push__Request *call, GError **error);
