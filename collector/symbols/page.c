#include "collector/symbols/page.h"

#include <xxhash.h>
#include <zstd.h>

#include "tally/base/cursor.h"
#include "tally/base/varint.h"

/* One more row adds at most two strings for each frame, which stays within the page's limit. */
#define FULL_BYTES (128 * KIB)

struct packed_frame {
	uint32_t name, file, line, start_line;
	uint32_t caller; /* its index plus one; 0 for none */
};

struct PageWriter {
	GHashTable *string_numbers, *frame_numbers; /* to an index plus one */
	GString *strings, *frames, *rows;
	uint64_t n_rows, last_address;
	uint32_t last_frame;
};

struct Page {
	char *content;
	struct linked_frame {
		struct tally_source_frame frame;
		uint32_t caller, depth;
	} * frames;
	uint64_t *addresses;
	uint32_t *innermost;
	size_t content_bytes, n_frames, n_rows;
};

static guint hash_frame(gconstpointer frame)
{
	return (guint)XXH3_64bits(frame, sizeof(struct packed_frame));
}

static gboolean frames_equal(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, sizeof(struct packed_frame)) == 0;
}

PageWriter *page_writer_new(void)
{
	PageWriter *writer = g_new0(PageWriter, 1);

	writer->string_numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	writer->frame_numbers = g_hash_table_new_full(hash_frame, frames_equal, g_free, NULL);
	writer->strings = g_string_new(NULL);
	writer->frames = g_string_new(NULL);
	writer->rows = g_string_new(NULL);
	return writer;
}

void page_writer_free(PageWriter *writer)
{
	g_hash_table_unref(writer->string_numbers);
	g_hash_table_unref(writer->frame_numbers);
	g_string_free(writer->strings, true);
	g_string_free(writer->frames, true);
	g_string_free(writer->rows, true);
	g_free(writer);
}

static uint32_t intern_string(PageWriter *writer, const char *text)
{
	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(writer->string_numbers, text));

	if (!number) {
		number = g_hash_table_size(writer->string_numbers) + 1;
		g_hash_table_insert(writer->string_numbers, g_strdup(text),
				    GUINT_TO_POINTER(number));
		g_string_append_len(writer->strings, text, strnlen(text, TALLY_MAX_STRING_BYTES));
		g_string_append_c(writer->strings, 0);
	}
	return number - 1;
}

static uint32_t intern_frame(PageWriter *writer, const struct tally_source_frame *frame,
			     uint32_t caller)
{
	struct packed_frame packed = { .line = frame->line,
				       .start_line = frame->start_line,
				       .caller = caller };

	packed.name = intern_string(writer, frame->name);
	packed.file = intern_string(writer, frame->file);

	uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(writer->frame_numbers, &packed));
	if (!number) {
		number = g_hash_table_size(writer->frame_numbers) + 1;
		g_hash_table_insert(writer->frame_numbers, g_memdup2(&packed, sizeof(packed)),
				    GUINT_TO_POINTER(number));
		tally_varint_append(writer->frames, packed.name);
		tally_varint_append(writer->frames, packed.file);
		tally_varint_append(writer->frames, packed.line);
		tally_varint_append(writer->frames, caller ? number - caller : 0);
		tally_varint_append(writer->frames, packed.start_line);
	}
	return number;
}

void page_writer_add(PageWriter *writer, uint64_t address, const struct tally_source_frame *frames,
		     size_t n_frames)
{
	uint32_t frame = 0;

	while (n_frames)
		frame = intern_frame(writer, &frames[--n_frames], frame);
	if (frame == writer->last_frame)
		return;
	tally_varint_append(writer->rows, address - writer->last_address);
	tally_varint_append(writer->rows, frame);
	writer->last_address = address;
	writer->last_frame = frame;
	writer->n_rows++;
}

bool page_writer_is_full(const PageWriter *writer)
{
	return writer->strings->len + writer->frames->len + writer->rows->len >= FULL_BYTES;
}

static void append_list(GString *out, uint64_t length, const GString *items)
{
	tally_varint_append(out, length);
	g_string_append_len(out, items->str, items->len);
}

GBytes *page_writer_finish(const PageWriter *writer)
{
	g_autoptr(GString) content = g_string_new(NULL);

	tally_varint_append(content, SYMBOL_FORMAT_VERSION);
	append_list(content, g_hash_table_size(writer->string_numbers), writer->strings);
	append_list(content, g_hash_table_size(writer->frame_numbers), writer->frames);
	append_list(content, writer->n_rows, writer->rows);

	size_t size = ZSTD_compressBound(content->len);
	void *stored = g_malloc(size);

	size = ZSTD_compress(stored, size, content->str, content->len, ZSTD_CLEVEL_DEFAULT);
	if (ZSTD_isError(size))
		g_error("cannot compress a symbol page: %s", ZSTD_getErrorName(size));
	return g_bytes_new_take(g_realloc(stored, size), size);
}

/* The length of a list whose items take at least `item_bytes` each. */
static size_t read_length(struct cursor *cursor, size_t item_bytes)
{
	uint64_t length = cursor_varint(cursor);

	if (length <= cursor->left / item_bytes)
		return length;
	cursor->failed = true;
	return 0;
}

static bool read_frames(Page *page, struct cursor *cursor, uint64_t version)
{
	size_t n_strings = read_length(cursor, 1);
	g_autofree const char **strings = g_new(const char *, n_strings);

	for (size_t i = 0; i < n_strings; i++)
		strings[i] = cursor_string(cursor);
	page->n_frames = read_length(cursor, 4);
	page->frames = g_new(struct linked_frame, page->n_frames);
	for (size_t i = 0; i < page->n_frames; i++) {
		uint64_t name = cursor_varint(cursor), file = cursor_varint(cursor);
		uint64_t line = cursor_varint(cursor), back = cursor_varint(cursor);
		uint64_t start_line = version > 1 ? cursor_varint(cursor) : 0;

		if (name >= n_strings || file >= n_strings || line > UINT_MAX ||
		    start_line > UINT_MAX || back > i)
			return false;
		page->frames[i] = (struct linked_frame){
			.frame = { strings[name], strings[file], line, start_line },
			.caller = back ? i + 1 - back : 0,
			.depth = back ? page->frames[i - back].depth + 1 : 1,
		};
		if (page->frames[i].depth > SYMBOL_MAX_INLINE_DEPTH)
			return false;
	}
	return true;
}

static bool read_rows(Page *page, struct cursor *cursor)
{
	uint64_t address = 0;

	page->n_rows = read_length(cursor, 2);
	page->addresses = g_new(uint64_t, page->n_rows);
	page->innermost = g_new(uint32_t, page->n_rows);
	for (size_t i = 0; i < page->n_rows; i++) {
		uint64_t step = cursor_varint(cursor), frame = cursor_varint(cursor);

		if (__builtin_add_overflow(address, step, &address) || frame > page->n_frames)
			return false;
		page->addresses[i] = address;
		page->innermost[i] = frame;
	}
	return true;
}

static bool read_page(Page *page, GBytes *stored)
{
	size_t stored_bytes;
	const void *data = g_bytes_get_data(stored, &stored_bytes);
	unsigned long long size = ZSTD_getFrameContentSize(data, stored_bytes);

	if (size > SYMBOL_MAX_PAGE_BYTES)
		return false;
	page->content = g_malloc(size);
	page->content_bytes = size;
	if (ZSTD_decompress(page->content, size, data, stored_bytes) != size)
		return false;

	struct cursor cursor = cursor_over(page->content, size);
	uint64_t version = cursor_varint(&cursor);

	return version && version <= SYMBOL_FORMAT_VERSION && read_frames(page, &cursor, version) &&
	       read_rows(page, &cursor) && !cursor.failed && !cursor.left;
}

Page *page_open(GBytes *stored, GError **error)
{
	g_autoptr(Page) page = g_atomic_rc_box_new0(Page);

	if (read_page(page, stored))
		return g_steal_pointer(&page);
	tally_error_set(error, TALLY_ERROR_FAILED, "a page of the symbol index is damaged");
	return NULL;
}

Page *page_ref(Page *page)
{
	return g_atomic_rc_box_acquire(page);
}

static void clear_page(void *data)
{
	Page *page = data;

	g_free(page->content);
	g_free(page->frames);
	g_free(page->addresses);
	g_free(page->innermost);
}

void page_unref(Page *page)
{
	g_atomic_rc_box_release_full(page, clear_page);
}

size_t page_bytes(const Page *page)
{
	return sizeof(*page) + page->content_bytes + page->n_frames * sizeof(*page->frames) +
	       page->n_rows * (sizeof(*page->addresses) + sizeof(*page->innermost));
}

size_t page_rank(const uint64_t *starts, size_t n_starts, uint64_t address)
{
	size_t low = 0, high = n_starts;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (starts[middle] <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

size_t page_find(const Page *page, uint64_t address,
		 struct tally_source_frame frames[static SYMBOL_MAX_INLINE_DEPTH])
{
	size_t rank = page_rank(page->addresses, page->n_rows, address), n_frames = 0;

	for (uint32_t at = rank ? page->innermost[rank - 1] : 0; at;
	     at = page->frames[at - 1].caller)
		frames[n_frames++] = page->frames[at - 1].frame;
	return n_frames;
}
