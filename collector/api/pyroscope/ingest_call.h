/* Pyroscope's /ingest, which its SDKs for Go and Node use, as older ones for other languages do. */
#pragma once

#include "collector/ingest/push.h"

/* A request. What it lacks is NULL. */
struct ingest_call {
	const char *name, *from, *until, *format, *sample_rate, *units, *aggregation;
	const char *content_type;
	GBytes *body;
	int64_t now_unix_ns;
};

bool ingest_call_read(Push *push, const struct ingest_call *call, GError **error);
