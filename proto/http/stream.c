#include "proto/http/stream.h"

#include "tally/base/units.h"

#define MAX_WAITING_BYTES (256 * KIB) /* past this, a write waits */

struct stream {
	GMutex lock;
	GCond taken;
	GByteArray *bytes;
	size_t n_taken; /* of `bytes` */
	enum stream_state state;
};

void tally_reply_stream(TallyRequest *request, const char *content_type)
{
	struct stream *stream = g_new0(struct stream, 1);

	g_mutex_init(&stream->lock);
	g_cond_init(&stream->taken);
	stream->bytes = g_byte_array_new();
	request->stream = stream;
	tally_reply(request, 200, content_type, NULL);
}

void stream_free(struct stream *stream)
{
	g_mutex_clear(&stream->lock);
	g_cond_clear(&stream->taken);
	g_byte_array_unref(stream->bytes);
	g_free(stream);
}

bool tally_stream_write(TallyRequest *request, GBytes *bytes, GError **error)
{
	struct stream *stream = request->stream;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&stream->lock);

	while (stream->state == STREAM_OPEN &&
	       stream->bytes->len - stream->n_taken > MAX_WAITING_BYTES)
		g_cond_wait(&stream->taken, &stream->lock);
	if (stream->state != STREAM_OPEN)
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE,
				  "the client has gone, or the server is stopping");
	g_byte_array_remove_range(stream->bytes, 0, stream->n_taken);
	stream->n_taken = 0;
	g_byte_array_append(stream->bytes, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
	outbox_post(request->outbox, request);
	return true;
}

static void finish(struct stream *stream, enum stream_state state)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&stream->lock);

	if (stream->state == STREAM_OPEN)
		stream->state = state;
	g_cond_signal(&stream->taken);
}

void tally_stream_end(TallyRequest *request, bool whole)
{
	finish(request->stream, whole ? STREAM_WHOLE : STREAM_BROKEN);
	outbox_post(request->outbox, request);
}

void stream_break(struct stream *stream)
{
	finish(stream, STREAM_BROKEN);
}

size_t stream_take(struct stream *stream, void *buffer, size_t room, enum stream_state *state)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&stream->lock);
	size_t size = MIN(room, stream->bytes->len - stream->n_taken);

	if (size)
		memcpy(buffer, stream->bytes->data + stream->n_taken, size);
	stream->n_taken += size;
	*state = stream->state;
	g_cond_signal(&stream->taken);
	return size;
}
