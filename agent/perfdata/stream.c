/*
 * perf compresses all its rings as one zstd stream, cut into records wherever a buffer filled. A
 * kernel record may therefore start in one compressed record and end in the next, with plain
 * records between them.
 */
#include "agent/perfdata/stream.h"

#include <zstd.h>

#include "tally/base/units.h"

#define MAX_RECORD_BYTES (64 * KIB)
#define UNPACKED_BYTES (4 * MAX_RECORD_BYTES)

struct PerfStream {
	struct cursor data;
	ZSTD_DStream *zstd;
	ZSTD_inBuffer packed;
	bool may_hold_more; /* zstd filled the buffer, so it may have output left */
	struct cursor unpacked;
	uint8_t buffer[UNPACKED_BYTES];
	uint64_t record[MAX_RECORD_BYTES / sizeof(uint64_t)];
};

PerfStream *perf_stream_new(struct cursor data)
{
	PerfStream *stream = g_malloc(sizeof(PerfStream));

	memset(stream, 0, offsetof(PerfStream, buffer));
	stream->data = data;
	stream->unpacked = cursor_over(stream->buffer, 0);
	return stream;
}

void perf_stream_free(PerfStream *stream)
{
	if (stream)
		ZSTD_freeDStream(stream->zstd);
	g_free(stream);
}

enum taken { TAKEN_WHOLE, TAKEN_PART, TAKEN_BROKEN };

static enum taken take_record(PerfStream *stream, struct cursor *from)
{
	struct cursor peek = *from;

	cursor_take(&peek, offsetof(struct perf_event_header, size));

	size_t size = cursor_u16(&peek);

	if (peek.failed || size > from->left)
		return TAKEN_PART;
	if (size < sizeof(struct perf_event_header))
		return TAKEN_BROKEN;
	memcpy(stream->record, from->at, size);
	cursor_take(from, size);
	return TAKEN_WHOLE;
}

static bool unpack_more(PerfStream *stream, GError **error)
{
	ZSTD_outBuffer out = { stream->buffer, UNPACKED_BYTES, stream->unpacked.left };

	memmove(stream->buffer, stream->unpacked.at, stream->unpacked.left);
	stream->zstd = stream->zstd ?: ZSTD_createDStream();

	size_t result = ZSTD_decompressStream(stream->zstd, &out, &stream->packed);

	if (ZSTD_isError(result))
		return tally_fail(error, TALLY_ERROR_FAILED, "cannot decompress its records: %s",
				  ZSTD_getErrorName(result));
	stream->may_hold_more = out.pos == out.size;
	stream->unpacked = cursor_over(stream->buffer, out.pos);
	return true;
}

/* Some records have a payload outside their stated size. True if the record is for the caller. */
static bool enter_record(PerfStream *stream, const struct perf_event_header *header)
{
	struct cursor body = cursor_over(stream->data.at - header->size + sizeof(*header),
					 header->size - sizeof(*header));
	uint64_t size = body.left;

	switch (header->type) {
	case PERF_USER_TRACING_DATA:
		cursor_take(&stream->data, cursor_u32(&body));
		return true;
	case PERF_USER_AUXTRACE:
		cursor_take(&stream->data, cursor_u64(&body));
		return true;
	case PERF_USER_COMPRESSED2:
		size = cursor_u64(&body);
		G_GNUC_FALLTHROUGH;
	case PERF_USER_COMPRESSED:
		stream->packed = (ZSTD_inBuffer){ body.at, MIN(size, body.left) };
		return false;
	default:
		return true;
	}
}

const struct perf_event_header *perf_stream_next(PerfStream *stream, GError **error)
{
	const struct perf_event_header *header = (const void *)stream->record;

	for (;;) {
		enum taken taken = take_record(stream, &stream->unpacked);

		if (taken == TAKEN_WHOLE)
			return header;
		if (taken == TAKEN_PART &&
		    (stream->packed.pos < stream->packed.size || stream->may_hold_more)) {
			if (!unpack_more(stream, error))
				return NULL;
			continue;
		}
		if (!stream->data.left && !stream->data.failed && !stream->unpacked.left)
			return NULL;
		if (taken == TAKEN_PART)
			taken = take_record(stream, &stream->data);
		if (taken != TAKEN_WHOLE) {
			tally_error_set(error, TALLY_ERROR_FAILED,
					taken == TAKEN_PART ? "it ends in the middle of a record"
							    : "a record has no valid size");
			return NULL;
		}
		if (enter_record(stream, header))
			return header;
	}
}
