#include "tests/fuzz/collector/pushes.h"

void pushes_exercise(bool (*read)(Push *push, GBytes *bytes, GError **error), const uint8_t *data,
		     size_t size)
{
	g_autoptr(GBytes) bytes = g_bytes_new(data, size), batches = NULL;
	g_autoptr(Push) push = push_new("sdk", NULL, PUSHES_NOW_NS);
	g_autoptr(TallyUpload) upload = NULL;
	g_autoptr(GError) error = NULL;
	size_t n_dropped;

	if (!read(push, bytes, &error)) {
		g_assert(error && !tally_error_is_transient(error));
		return;
	}
	batches = push_finish(push, &n_dropped);
	upload = tally_upload_open(batches, TALLY_MAX_UNPACKED_BYTES);
	for (GBytes *packed;
	     g_bytes_get_size(batches) && (packed = tally_upload_next(upload, &error));
	     g_bytes_unref(packed)) {
		g_autoptr(TallyBatch) batch = tally_batch_decode(packed, &error);

		g_assert_no_error(error);
		g_assert(batch->message->pushed);
	}
	g_assert_no_error(error);
}
