/* The records of a perf.data file, in the order written, with compressed ones unpacked. */
#pragma once

#include <linux/perf_event.h>

#include "tally/base/cursor.h"
#include "tally/base/error.h"

/* Records that perf itself writes, beside the kernel's. */
enum perf_user_record {
	PERF_USER_ATTR = 64,
	PERF_USER_EVENT_TYPE = 65,
	PERF_USER_TRACING_DATA = 66,
	PERF_USER_BUILD_ID = 67,
	PERF_USER_FINISHED_ROUND = 68,
	PERF_USER_AUXTRACE_INFO = 70,
	PERF_USER_AUXTRACE = 71,
	PERF_USER_STAT = 76,
	PERF_USER_EVENT_UPDATE = 78,
	PERF_USER_FEATURE = 80,
	PERF_USER_COMPRESSED = 81,
	PERF_USER_COMPRESSED2 = 83,
};

typedef struct PerfStream PerfStream;

/* Borrows the bytes. */
PerfStream *perf_stream_new(struct cursor data);
void perf_stream_free(PerfStream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PerfStream, perf_stream_free)

/*
 * The next record, whole and aligned, borrowed until the next call. NULL at the end, and with
 * `error` set if the data are damaged there.
 */
const struct perf_event_header *perf_stream_next(PerfStream *stream, GError **error);

static inline struct cursor perf_record_body(const struct perf_event_header *header)
{
	return cursor_over(header + 1, header->size - sizeof(*header));
}
