#include "agent/perfdata/file.h"

#include "agent/perfdata/sections.h"

#define MAGIC_BYTES 8
#define MAGIC "PERFILE2"
#define MAGIC_SWAPPED "2ELIFREP"
#define MAGIC_FIRST_VERSION "PERFFILE"
#define PIPE_HEADER_BYTES 16
#define SECTION_BYTES 16
#define FEATURE_WORDS 4
#define FEATURE_DIR_FORMAT 24

static bool has_magic(GBytes *bytes, const char *magic)
{
	return g_bytes_get_size(bytes) >= MAGIC_BYTES &&
	       memcmp(g_bytes_get_data(bytes, NULL), magic, MAGIC_BYTES) == 0;
}

bool perf_file_recognise(GBytes *bytes)
{
	return has_magic(bytes, MAGIC) || has_magic(bytes, MAGIC_SWAPPED) ||
	       has_magic(bytes, MAGIC_FIRST_VERSION);
}

/*
 * Reads an offset and a size, and gives that part of the file: empty and failed if it is outside.
 */
static struct cursor take_section(struct cursor *from, struct cursor whole)
{
	uint64_t offset = cursor_u64(from), size = cursor_u64(from);

	cursor_take(&whole, offset);

	const void *bytes = cursor_take(&whole, size);

	return from->failed || whole.failed ? (struct cursor){ .failed = true }
					    : cursor_over(bytes, size);
}

static bool read_attrs(PerfFile *file, struct cursor attrs, uint64_t entry_bytes,
		       struct cursor whole, GError **error)
{
	if (attrs.failed || entry_bytes <= SECTION_BYTES)
		return tally_fail(error, TALLY_ERROR_FAILED, "its header is damaged");
	while (attrs.left >= entry_bytes) {
		size_t attr_bytes = entry_bytes - SECTION_BYTES;
		struct cursor attr = cursor_over(cursor_take(&attrs, attr_bytes), attr_bytes);

		if (!section_add_event(file, attr, take_section(&attrs, whole), error))
			return false;
	}
	return true;
}

/* Their table follows the data, with one row for each bit that is set. */
static bool read_features(PerfFile *file, struct cursor bits, struct cursor table,
			  struct cursor whole, GError **error)
{
	for (unsigned word = 0; word < FEATURE_WORDS; word++) {
		for (uint64_t set = cursor_u64(&bits); set; set &= set - 1) {
			unsigned feature = 64 * word + __builtin_ctzll(set);
			struct cursor section = take_section(&table, whole);

			if (feature == FEATURE_DIR_FORMAT)
				return tally_fail(error, TALLY_ERROR_UNSUPPORTED,
						  "its samples are in other files of a folder\n"
						  "  record without --threads");
			if (section.failed)
				file->cut =
					"its end, with the names of its events and files, is gone";
			else
				section_read_feature(file, feature, section);
		}
	}
	return true;
}

static bool read_header(PerfFile *file, struct cursor whole, GError **error)
{
	struct cursor header = whole, rest = whole;

	cursor_take(&header, MAGIC_BYTES);
	if (cursor_u64(&header) == PIPE_HEADER_BYTES) {
		file->data = header;
		return true;
	}

	uint64_t entry_bytes = cursor_u64(&header);
	struct cursor attrs = take_section(&header, whole);
	uint64_t data_offset = cursor_u64(&header), data_bytes = cursor_u64(&header);

	cursor_take(&header, SECTION_BYTES); /* event types, which perf no longer writes */
	cursor_take(&rest, data_offset);
	attrs.failed |= header.failed || rest.failed;
	if (!read_attrs(file, attrs, entry_bytes, whole, error))
		return false;
	if (!data_bytes || data_bytes > rest.left) {
		file->cut = data_bytes ? "it is cut short" : "perf record did not finish it";
		file->data = rest;
		return true;
	}
	file->data = cursor_over(cursor_take(&rest, data_bytes), data_bytes);
	return read_features(file, header, rest, whole, error);
}

/*
 * perf keeps the id in one place for all the events of a file, so the first one's layout finds it.
 */
static bool find_id(const struct perf_event_attr *attr, const struct perf_event_header *header,
		    uint64_t *id)
{
	const uint64_t before =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	const uint64_t after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	struct cursor body = perf_record_body(header);
	uint64_t fields = attr->sample_type;
	bool is_sample = header->type == PERF_RECORD_SAMPLE;

	if (!(fields & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER)) ||
	    (!is_sample && !attr->sample_id_all))
		return false;

	size_t skipped = fields & PERF_SAMPLE_IDENTIFIER
				 ? 0
				 : 8 * __builtin_popcountll(fields & (is_sample ? before : after));

	cursor_take(&body, is_sample ? skipped : body.left - skipped - sizeof(*id));
	*id = cursor_u64(&body);
	return !body.failed;
}

bool perf_file_parse(const PerfFile *file, const struct perf_event_header *header,
		     struct record *record, unsigned *event)
{
	uint64_t id = 0;
	int index = 0;

	if (!file->events->len)
		return false;
	/* What perf makes up for processes that already run has the id 0. */
	if (file->events->len > 1 && find_id(&perf_file_event(file, 0)->attr, header, &id) && id)
		index = section_find_id(file, id);
	if (index < 0 && header->type == PERF_RECORD_SAMPLE)
		return false;
	*event = MAX(index, 0);
	if (!record_parse(&perf_file_event(file, *event)->attr, header, header->size, record))
		return false;
	/* These name their event themselves. */
	if (record->type == PERF_RECORD_THROTTLE || record->type == PERF_RECORD_UNTHROTTLE ||
	    record->type == PERF_RECORD_LOST)
		*event = MAX(section_find_id(file, record->id), 0);
	return true;
}

bool perf_file_is_lost_total(const PerfFile *file, const struct record *record, unsigned event)
{
	return record->type == PERF_RECORD_LOST_SAMPLES && !record->time_ns &&
	       perf_file_event(file, event)->attr.read_format & PERF_FORMAT_LOST;
}

static bool survey_records(PerfFile *file, GError **error)
{
	g_autoptr(PerfStream) stream = perf_stream_new(file->data);
	const struct perf_event_header *header;
	struct record record;
	unsigned event;

	while ((header = perf_stream_next(stream, NULL))) {
		if (header->type >= PERF_USER_ATTR) {
			if (!section_read_record(file, header, error))
				return false;
			continue;
		}
		if (!perf_file_parse(file, header, &record, &event))
			continue;
		file->has_lost_totals |= perf_file_is_lost_total(file, &record, event);
		if (record.type != PERF_RECORD_SAMPLE)
			continue;
		perf_file_event(file, event)->samples++;
		if (perf_file_is_timeless(&record))
			continue;
		file->first_ns = MIN(file->first_ns ?: UINT64_MAX, record.time_ns);
		file->last_ns = MAX(file->last_ns, record.time_ns);
	}
	return file->events->len || tally_fail(error, TALLY_ERROR_FAILED, "it describes no event");
}

static void event_clear(gpointer data)
{
	g_free(((struct perf_file_event *)data)->name);
}

PerfFile *perf_file_open(GBytes *bytes, GError **error)
{
	struct cursor whole = cursor_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
	g_autoptr(PerfFile) file = g_new0(PerfFile, 1);

	file->events = g_array_new(false, false, sizeof(struct perf_file_event));
	g_array_set_clear_func(file->events, event_clear);
	file->ids = g_hash_table_new(NULL, NULL);
	file->build_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	if (!has_magic(bytes, MAGIC)) {
		tally_error_set(error, TALLY_ERROR_UNSUPPORTED, "Tally cannot read perf.data %s",
				has_magic(bytes, MAGIC_SWAPPED) ? "from a big-endian machine"
								: "from before Linux 3.4");
		return NULL;
	}
	if (!read_header(file, whole, error) || !survey_records(file, error))
		return NULL;
	return g_steal_pointer(&file);
}

void perf_file_free(PerfFile *file)
{
	if (!file)
		return;
	g_array_unref(file->events);
	g_hash_table_unref(file->ids);
	g_hash_table_unref(file->build_ids);
	g_free(file->host);
	g_free(file->kernel);
	g_free(file->arch);
	g_free(file);
}
