#include "agent/uplink/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "tally/base/cursor.h"

#define SCRATCH_NAME "incomplete"
#define FRAME_MAGIC "\x28\xb5\x2f\xfd"
/* Damage can look like many frames, and trying each takes time. */
#define MAX_FALSE_STARTS 64

struct segment_name segment_name(struct segment_id id)
{
	struct segment_name name;

	snprintf(name.text, sizeof(name.text), "%016" PRIx64 ".v1%s.tally", id.number,
		 id.stubs ? ".stubs" : "");
	return name;
}

bool segment_parse_name(const char *name, struct segment_id *id)
{
	id->number = g_ascii_strtoull(name, NULL, 16);
	id->stubs = strstr(name, ".stubs") != NULL;
	return id->number < INT64_MAX && strcmp(name, segment_name(*id).text) == 0;
}

static bool write_all(int fd, GBytes *content)
{
	size_t left = 0;
	const char *at = g_bytes_get_data(content, &left);

	while (left) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, left));

		if (written <= 0)
			return false;
		at += written;
		left -= written;
	}
	return true;
}

bool segment_write(int dir_fd, struct segment_id id, GBytes *content, bool durable, GError **error)
{
	int fd = openat(dir_fd, SCRATCH_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	bool written = fd >= 0 && write_all(fd, content) && (!durable || fsync(fd) == 0) &&
		       renameat(dir_fd, SCRATCH_NAME, dir_fd, segment_name(id).text) == 0;
	int cause = errno;

	if (fd >= 0)
		close(fd);
	if (written && (!durable || fsync(dir_fd) == 0))
		return true;
	if (written) {
		cause = errno;
		unlinkat(dir_fd, segment_name(id).text, 0);
	}
	segment_sweep(dir_fd);
	return tally_fail(error, TALLY_ERROR_FAILED, "%s", g_strerror(cause));
}

void segment_sweep(int dir_fd)
{
	unlinkat(dir_fd, SCRATCH_NAME, 0);
}

static int open_segment(int dir_fd, struct segment_id id)
{
	return openat(dir_fd, segment_name(id).text,
		      O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

bool segment_sync(int dir_fd, struct segment_id id)
{
	int fd = open_segment(dir_fd, id);
	bool synced = fd >= 0 && fsync(fd) == 0;

	if (fd >= 0)
		close(fd);
	return synced;
}

static GBytes *read_all(int fd)
{
	struct stat status;

	if (fstat(fd, &status) != 0)
		return NULL;
	if ((uint64_t)status.st_size > TALLY_MAX_UPLOAD_BYTES) {
		errno = EFBIG;
		return NULL;
	}

	g_autofree char *data = g_malloc(status.st_size + 1);
	ssize_t size = TEMP_FAILURE_RETRY(read(fd, data, status.st_size));
	return size < 0 ? NULL : g_bytes_new_take(g_steal_pointer(&data), size);
}

GBytes *segment_read(int dir_fd, struct segment_id id, GError **error)
{
	int fd = open_segment(dir_fd, id);
	GBytes *content = fd < 0 ? NULL : read_all(fd);
	bool passing = errno == EMFILE || errno == ENFILE || errno == ENOMEM;

	if (!content)
		tally_error_set(error, passing ? TALLY_ERROR_OVERLOADED : TALLY_ERROR_FAILED,
				"cannot read %s in the spool: %s", segment_name(id).text,
				g_strerror(errno));
	if (fd >= 0)
		close(fd);
	return content;
}

/* The batch of a frame that holds exactly one. Reading on to the end is what checks the sum. */
static GBytes *only_batch(GBytes *frame)
{
	g_autoptr(TallyUpload) upload = tally_upload_open(frame, 2 * TALLY_MAX_BATCH_BYTES);
	g_autoptr(GError) error = NULL;
	g_autoptr(GBytes) packed = tally_upload_next(upload, &error);
	g_autoptr(GBytes) more = packed ? tally_upload_next(upload, &error) : NULL;

	return more || error ? NULL : g_steal_pointer(&packed);
}

/* 0 if no intact frame starts at the cursor. */
static size_t intact_size(const struct cursor *cursor)
{
	size_t size = ZSTD_findFrameCompressedSize(cursor->at, cursor->left);

	if (ZSTD_isError(size))
		return 0;

	g_autoptr(GBytes) frame = g_bytes_new_static(cursor->at, size);
	g_autoptr(GBytes) packed = only_batch(frame);
	return packed ? size : 0;
}

static void skip_to_magic(struct cursor *cursor)
{
	cursor_take(cursor, 1);

	const uint8_t *next = memmem(cursor->at, cursor->left, FRAME_MAGIC, strlen(FRAME_MAGIC));
	cursor_take(cursor, next ? (size_t)(next - cursor->at) : cursor->left);
}

struct segment_census segment_sift(GBytes *content, GByteArray *out)
{
	struct cursor cursor =
		cursor_over(g_bytes_get_data(content, NULL), g_bytes_get_size(content));
	struct segment_census census = { .damaged = cursor.left == 0 };

	while (cursor.left && census.damaged < MAX_FALSE_STARTS) {
		size_t size = intact_size(&cursor);
		const void *frame = cursor_take(&cursor, size);

		if (!size) {
			census.damaged++;
			skip_to_magic(&cursor);
			continue;
		}
		census.batches++;
		if (out)
			g_byte_array_append(out, frame, size);
	}
	return census;
}

GBytes *segment_stub(GBytes *content)
{
	g_autoptr(GBytes) packed = only_batch(content);
	g_autoptr(TallyBatch) batch = packed ? tally_batch_decode(packed, NULL) : NULL;
	g_autoptr(GBytes) stub = batch ? tally_batch_pack_stub(batch->message) : NULL;

	return stub ? tally_upload_encode(stub) : NULL;
}

GBytes *segment_redate(GBytes *content, int64_t end_unix_ns, int64_t tolerance_ns)
{
	g_autoptr(GBytes) packed = only_batch(content);
	g_autoptr(TallyBatch) batch = packed ? tally_batch_decode(packed, NULL) : NULL;

	if (!batch)
		return NULL;

	Tally__Batch message = *batch->message;

	message.start_unix_ns = end_unix_ns - (int64_t)message.duration_ns;
	if (ABS(message.start_unix_ns - batch->message->start_unix_ns) <= tolerance_ns)
		return NULL;

	g_autoptr(GBytes) moved = tally_batch_pack(&message);
	return tally_upload_encode(moved);
}
