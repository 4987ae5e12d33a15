#include "agent/perfdata/sections.h"

#include "tally/wire/batch.h"

/* 256 events on 8,192 CPUs, twice over. */
#define MAX_IDS (4 * MIB)
#define MAX_BUILD_IDS MIB

#define MISC_BUILD_ID_SIZE (1 << 15)
#define UPDATE_NAME 2

enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_OSRELEASE = 4,
	FEATURE_ARCH = 6,
	FEATURE_NRCPUS = 7,
	FEATURE_EVENT_DESC = 12,
	FEATURE_GROUP_DESC = 17,
	FEATURE_CLOCK_DATA = 29,
};

bool section_add_event(PerfFile *file, struct cursor attr, struct cursor ids, GError **error)
{
	struct perf_file_event event = { .group = file->events->len };

	if (attr.left < PERF_ATTR_SIZE_VER0)
		return tally_fail(error, TALLY_ERROR_FAILED, "an event's description is cut short");
	if (file->events->len == TALLY_MAX_READINGS ||
	    g_hash_table_size(file->ids) + ids.left / sizeof(uint64_t) > MAX_IDS)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE,
				  "it has more than %d events, or too many descriptors",
				  TALLY_MAX_READINGS);
	memcpy(&event.attr, attr.at, MIN(attr.left, sizeof(event.attr)));
	while (ids.left >= sizeof(uint64_t))
		g_hash_table_insert(file->ids, GSIZE_TO_POINTER(cursor_u64(&ids)),
				    GUINT_TO_POINTER(file->events->len + 1));
	g_array_append_val(file->events, event);
	return true;
}

int section_find_id(const PerfFile *file, uint64_t id)
{
	return GPOINTER_TO_INT(g_hash_table_lookup(file->ids, GSIZE_TO_POINTER(id))) - 1;
}

/* Text that fills the cursor, or ends at a NUL. NULL if it is empty. */
static char *copy_text(struct cursor text, size_t most)
{
	return text.left && *text.at ? g_strndup((const char *)text.at, MIN(text.left, most))
				     : NULL;
}

static struct cursor take_string(struct cursor *cursor)
{
	uint32_t size = cursor_u32(cursor);
	const void *bytes = cursor_take(cursor, size);

	return cursor_over(bytes, bytes ? size : 0);
}

static void set_text(char **field, struct cursor text)
{
	g_free(*field);
	*field = copy_text(text, TALLY_MAX_LABEL_BYTES);
}

static void read_build_id(PerfFile *file, uint16_t misc, struct cursor body)
{
	struct perf_build_id id = { .length = PERF_BUILD_ID_BYTES };

	cursor_u32(&body); /* the machine's pid */

	const uint8_t *bytes = cursor_take(&body, PERF_BUILD_ID_BYTES);
	uint8_t length = cursor_u32(&body) & 0xff;
	unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	g_autofree char *path = copy_text(body, PATH_MAX);

	if (!bytes || !path || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
	    mode == PERF_RECORD_MISC_GUEST_USER ||
	    g_hash_table_size(file->build_ids) >= MAX_BUILD_IDS)
		return;
	memcpy(id.bytes, bytes, id.length);
	if (misc & MISC_BUILD_ID_SIZE)
		id.length = MIN(length, id.length);
	else if (memcmp(bytes + 16, "\0\0\0", 4) == 0) /* older perfs pad an MD5 with zeros */
		id.length = 16;
	g_hash_table_insert(file->build_ids, g_steal_pointer(&path), g_memdup2(&id, sizeof(id)));
}

static void read_build_ids(PerfFile *file, struct cursor section)
{
	while (section.left) {
		cursor_u32(&section);

		uint16_t misc = cursor_u16(&section);
		size_t size = cursor_u16(&section) - sizeof(struct perf_event_header);
		const void *body = cursor_take(&section, size);

		if (!section.failed)
			read_build_id(file, misc, cursor_over(body, size));
	}
}

static void read_event_names(PerfFile *file, struct cursor section)
{
	uint32_t n_events = cursor_u32(&section), attr_size = cursor_u32(&section);

	for (uint32_t i = 0; i < MIN(n_events, file->events->len); i++) {
		cursor_take(&section, attr_size);

		uint64_t n_ids = cursor_u32(&section);
		struct cursor name = take_string(&section);

		cursor_take(&section, n_ids * sizeof(uint64_t));
		if (!section.failed)
			set_text(&perf_file_event(file, i)->name, name);
	}
}

static void read_groups(PerfFile *file, struct cursor section)
{
	for (uint32_t left = cursor_u32(&section); left && !section.failed; left--) {
		take_string(&section);

		uint64_t leader = cursor_u32(&section), members = cursor_u32(&section);

		for (uint64_t i = leader; i < MIN(leader + members, file->events->len); i++)
			perf_file_event(file, i)->group = leader;
	}
}

void section_read_feature(PerfFile *file, uint64_t feature, struct cursor section)
{
	switch (feature) {
	case FEATURE_BUILD_ID:
		read_build_ids(file, section);
		break;
	case FEATURE_HOSTNAME:
		set_text(&file->host, take_string(&section));
		break;
	case FEATURE_OSRELEASE:
		set_text(&file->kernel, take_string(&section));
		break;
	case FEATURE_ARCH:
		set_text(&file->arch, take_string(&section));
		break;
	case FEATURE_NRCPUS:
		cursor_u32(&section); /* those present */
		file->cpus = cursor_u32(&section);
		break;
	case FEATURE_EVENT_DESC:
		read_event_names(file, section);
		break;
	case FEATURE_GROUP_DESC:
		read_groups(file, section);
		break;
	case FEATURE_CLOCK_DATA:
		cursor_u64(&section); /* its version, and which clock */
		file->wall_ns = cursor_u64(&section);
		file->clock_ns = cursor_u64(&section);
		file->has_wall_clock = !section.failed;
		break;
	default:
		break;
	}
}

static bool read_attr_record(PerfFile *file, struct cursor body, GError **error)
{
	struct cursor peek = body;

	cursor_u32(&peek);

	uint32_t size = cursor_u32(&peek) ?: PERF_ATTR_SIZE_VER0;
	const void *attr = cursor_take(&body, size);

	return section_add_event(file, cursor_over(attr, attr ? size : 0), body, error);
}

/* Before Linux 3.11 a pipe named its events by their config. */
static void read_event_type(PerfFile *file, struct cursor body)
{
	uint64_t config = cursor_u64(&body);

	for (unsigned i = 0; i < file->events->len; i++) {
		struct perf_file_event *event = perf_file_event(file, i);

		if (!event->name && event->attr.config == config) {
			set_text(&event->name, body);
			return;
		}
	}
}

static void read_event_update(PerfFile *file, struct cursor body)
{
	uint64_t kind = cursor_u64(&body);
	int index = section_find_id(file, cursor_u64(&body));

	if (kind == UPDATE_NAME && index >= 0)
		set_text(&perf_file_event(file, index)->name, body);
}

static const char *trace_name(uint32_t kind)
{
	static const char *const names[] = {
		"processor trace",     "Intel Processor Trace",	    "Intel Branch Trace Store",
		"Arm CoreSight trace", "Arm Statistical Profiling", "s390 sampling facility",
	};

	return names[kind < G_N_ELEMENTS(names) ? kind : 0];
}

bool section_read_record(PerfFile *file, const struct perf_event_header *header, GError **error)
{
	struct cursor body = perf_record_body(header);
	uint64_t feature;

	switch (header->type) {
	case PERF_USER_ATTR:
		return read_attr_record(file, body, error);
	case PERF_USER_EVENT_TYPE:
		read_event_type(file, body);
		break;
	case PERF_USER_BUILD_ID:
		read_build_id(file, header->misc, body);
		break;
	case PERF_USER_AUXTRACE_INFO:
		file->trace = trace_name(cursor_u32(&body));
		break;
	case PERF_USER_AUXTRACE:
		file->trace = file->trace ?: trace_name(0);
		break;
	case PERF_USER_STAT:
		file->has_counts = true;
		break;
	case PERF_USER_EVENT_UPDATE:
		read_event_update(file, body);
		break;
	case PERF_USER_FEATURE:
		feature = cursor_u64(&body);
		section_read_feature(file, feature, body);
		break;
	default:
		break;
	}
	return true;
}
