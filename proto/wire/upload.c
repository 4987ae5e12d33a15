/*
 * The framing of an upload. The outer message is read by hand, so that memory holds one batch at
 * a time however long the recording is.
 */
#include <zstd.h>

#include "tally/base/arena.h"
#include "tally/base/cursor.h"
#include "tally/base/message.h"
#include "tally/base/varint.h"
#include "tally/wire/batch.h"

#define COMPRESSION_LEVEL 3
#define MIN_MATCH_BYTES 4
/* Up to this size, tables that fit in a core's cache find as much as the level's own. */
#define SMALL_BYTES (256 * KIB)
#define SMALL_HASH_LOG 14
/* A shorter column does not repay a block's own tables. */
#define OWN_BLOCK_BYTES 2048
#define BLOCK_HEADER_BYTES 3
#define MAX_WINDOW_LOG 25
#define BATCH_TAG (1 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
#define PART_TAG (2 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
#define MAX_VARINT_BYTES 10

enum stage { AT_START, IN_RECORDING, IN_EXPORT, AFTER_EXPORT };

struct TallyUpload {
	GBytes *bytes;
	ZSTD_DCtx *zstd;
	ZSTD_inBuffer in;
	bool inside_frame;
	uint64_t unpacked, max_unpacked;
	enum stage stage;
	bool accepts_export;
	tally_part_fn take_part;
	void *context;
};

/* Takes a field, and any that follow with the same tag. The message need not be valid. */
static size_t take_column(struct cursor *cursor)
{
	struct cursor next = *cursor;
	uint64_t tag = cursor_varint(&next);
	size_t before = cursor->left;

	do {
		switch (tag & 7) {
		case PROTOBUF_C_WIRE_TYPE_VARINT:
			cursor_varint(&next);
			break;
		case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
			cursor_take(&next, cursor_varint(&next));
			break;
		default:
			cursor_take(&next, next.left);
		}
		*cursor = next;
	} while (next.left && cursor_varint(&next) == tag);
	return before - cursor->left;
}

/* With room in `out` for the worst case, only memory can run out. */
static void compress(ZSTD_CCtx *zstd, ZSTD_outBuffer *out, ZSTD_inBuffer *in, ZSTD_EndDirective end)
{
	size_t status = ZSTD_compressStream2(zstd, out, in, end);

	if (ZSTD_isError(status) || (status && end != ZSTD_e_continue))
		g_error("out of memory");
}

/*
 * Each block of zstd has its own entropy tables. Names, offsets and indexes have very different
 * bytes, so a block for each long column makes a batch about 8% smaller.
 */
static void compress_columns(ZSTD_CCtx *zstd, ZSTD_outBuffer *out, GBytes *packed)
{
	struct cursor cursor =
		cursor_over(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed));
	ZSTD_inBuffer in = { cursor.at };

	while (cursor.left) {
		size_t size = take_column(&cursor);

		if (size >= OWN_BLOCK_BYTES)
			compress(zstd, out, &in, ZSTD_e_flush);
		in.size += size;
		if (size >= OWN_BLOCK_BYTES && cursor.left)
			compress(zstd, out, &in, ZSTD_e_flush);
	}
	compress(zstd, out, &in, ZSTD_e_end);
}

static GBytes *encode(uint64_t tag, GBytes *packed)
{
	g_autoptr(GString) header = g_string_new(NULL);

	tally_varint_append(header, tag);
	tally_varint_append(header, g_bytes_get_size(packed));

	size_t size = header->len + g_bytes_get_size(packed);
	size_t room = ZSTD_compressBound(size) + size / OWN_BLOCK_BYTES * 2 * BLOCK_HEADER_BYTES;
	ZSTD_outBuffer out = { g_malloc(room), room };
	ZSTD_CCtx *zstd = ZSTD_createCCtx();

	if (!zstd)
		g_error("out of memory");
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_minMatch, MIN_MATCH_BYTES);
	if (size <= SMALL_BYTES) {
		ZSTD_CCtx_setParameter(zstd, ZSTD_c_hashLog, SMALL_HASH_LOG);
		ZSTD_CCtx_setParameter(zstd, ZSTD_c_chainLog, SMALL_HASH_LOG - 1);
	}
	ZSTD_CCtx_setPledgedSrcSize(zstd, size);
	compress(zstd, &out, &(ZSTD_inBuffer){ header->str, header->len }, ZSTD_e_continue);
	compress_columns(zstd, &out, packed);
	ZSTD_freeCCtx(zstd);
	return g_bytes_new_take(g_realloc(out.dst, out.pos), out.pos);
}

GBytes *tally_upload_encode(GBytes *packed)
{
	return encode(BATCH_TAG, packed);
}

GBytes *tally_upload_encode_part(const Tally__ExportPart *part)
{
	g_autoptr(GBytes) packed = tally_message_pack(&part->base, SIZE_MAX);

	return encode(PART_TAG, packed);
}

TallyUpload *tally_upload_open(GBytes *upload, uint64_t max_unpacked_bytes)
{
	TallyUpload *reader = g_new0(TallyUpload, 1);

	reader->bytes = g_bytes_ref(upload);
	reader->in.src = g_bytes_get_data(upload, &reader->in.size);
	reader->max_unpacked = max_unpacked_bytes;
	reader->zstd = ZSTD_createDCtx();
	if (!reader->zstd)
		g_error("out of memory");
	ZSTD_DCtx_setParameter(reader->zstd, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
	return reader;
}

void tally_upload_accept_export(TallyUpload *upload, tally_part_fn each, void *context)
{
	upload->accepts_export = true;
	upload->take_part = each;
	upload->context = context;
}

void tally_upload_free(TallyUpload *upload)
{
	if (!upload)
		return;
	ZSTD_freeDCtx(upload->zstd);
	g_bytes_unref(upload->bytes);
	g_free(upload);
}

static bool cut_short(GError **error)
{
	return tally_fail(error, TALLY_ERROR_INVALID, "the upload is cut short");
}

/* Fills `out`, or stops early where the upload ends. */
static bool inflate(TallyUpload *upload, ZSTD_outBuffer *out, GError **error)
{
	while (out->pos < out->size && (upload->inside_frame || upload->in.pos < upload->in.size)) {
		size_t progress = out->pos + upload->in.pos;
		size_t status = ZSTD_decompressStream(upload->zstd, out, &upload->in);

		if (ZSTD_isError(status))
			return tally_fail(
				error, TALLY_ERROR_INVALID,
				"not a Tally upload: zstd says \"%s\"\n  "
				"use a file from tally-agent record, and with curl, --data-binary",
				ZSTD_getErrorName(status));
		upload->inside_frame = status != 0;
		if (upload->inside_frame && out->pos + upload->in.pos == progress)
			return cut_short(error);
	}
	upload->unpacked += out->pos;
	return true;
}

/* False without an error where the upload ends before the varint's first byte. */
static bool read_varint(TallyUpload *upload, uint64_t *value, GError **error)
{
	uint8_t bytes[MAX_VARINT_BYTES] = { 0 };
	size_t n = 0;

	do {
		ZSTD_outBuffer out = { &bytes[n], 1 };

		if (!inflate(upload, &out, error))
			return false;
		if (!out.pos)
			return n ? cut_short(error) : false;
	} while (bytes[n++] & 0x80 && n < sizeof(bytes));

	struct cursor cursor = cursor_over(bytes, n);

	*value = cursor_varint(&cursor);
	if (cursor.failed)
		return tally_fail(error, TALLY_ERROR_INVALID, "not a Tally upload: a bad varint");
	return true;
}

static bool read_length(TallyUpload *upload, uint64_t tag, uint64_t *length, GError **error)
{
	g_autoptr(GError) cause = NULL;

	if (tag == PART_TAG && !upload->accepts_export)
		return tally_fail(error, TALLY_ERROR_INVALID, TALLY_NOT_FOR_EXPORTS);
	if (tag != BATCH_TAG && tag != PART_TAG)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "not a Tally upload: it holds something other than batches");
	if (!read_varint(upload, length, &cause)) {
		if (!cause)
			return cut_short(error);
		g_propagate_error(error, g_steal_pointer(&cause));
		return false;
	}
	if (*length > TALLY_MAX_BATCH_BYTES)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "a batch is larger than %zu MiB\n  use shorter windows",
				  TALLY_MAX_BATCH_BYTES / MIB);
	if (upload->unpacked + *length > upload->max_unpacked)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "the upload decompresses to more than %" G_GUINT64_FORMAT
				  " bytes\n  send its batches in several requests",
				  upload->max_unpacked);
	return true;
}

static GBytes *read_field(TallyUpload *upload, uint64_t *tag, GError **error)
{
	uint64_t length;

	if (!read_varint(upload, tag, error) || !read_length(upload, *tag, &length, error))
		return NULL;

	g_autofree uint8_t *bytes = g_malloc(length);
	ZSTD_outBuffer out = { bytes, length };

	if (!inflate(upload, &out, error) || (out.pos < length && !cut_short(error)))
		return NULL;
	return g_bytes_new_take(g_steal_pointer(&bytes), length);
}

/* An export numbers its batches afresh, so another file's would be taken for repeats of them. */
static bool refuse_joined(GError **error)
{
	return tally_fail(error, TALLY_ERROR_INVALID,
			  "an export is joined to another file\n  read each by itself, or export "
			  "both selections as one");
}

static bool read_part(TallyUpload *upload, GBytes *packed, GError **error)
{
	size_t size;
	const uint8_t *bytes = g_bytes_get_data(packed, &size);
	g_autoptr(TallyArena) arena = tally_arena_new(2 * size + MIB);
	const Tally__ExportPart *part =
		tally__export_part__unpack(tally_arena_allocator(arena), size, bytes);

	if (!part || (!part->start && upload->stage == AT_START))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "not a Tally upload: it holds something other than batches");
	if (upload->stage != (part->start ? AT_START : IN_EXPORT))
		return refuse_joined(error);
	if (part->start && part->start->version > TALLY_WIRE_VERSION)
		return tally_fail(error, TALLY_ERROR_NEWER_FORMAT,
				  "the export has format version %u, and this program reads up to "
				  "version %d\n  upgrade this program",
				  part->start->version, TALLY_WIRE_VERSION);
	upload->stage = part->end ? AFTER_EXPORT : IN_EXPORT;
	return !upload->take_part || upload->take_part(upload->context, part, error);
}

GBytes *tally_upload_next(TallyUpload *upload, GError **error)
{
	for (;;) {
		GError *failure = NULL;
		uint64_t tag;
		g_autoptr(GBytes) packed = read_field(upload, &tag, &failure);

		if (failure)
			g_propagate_error(error, failure);
		else if (!packed && upload->stage == IN_EXPORT)
			tally_error_set(error, TALLY_ERROR_INVALID,
					"the export is cut short\n  download it again");
		if (!packed || (upload->stage == AFTER_EXPORT && !refuse_joined(error)))
			return NULL;
		if (tag == BATCH_TAG) {
			upload->stage = MAX(upload->stage, IN_RECORDING);
			return g_steal_pointer(&packed);
		}
		if (!read_part(upload, packed, error))
			return NULL;
	}
}
