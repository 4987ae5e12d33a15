/*
 * What a perf.data file says about itself, in its header or, in pipe form, in its records. The
 * format is in the kernel's tools/perf/Documentation/perf.data-file-format.txt.
 */
#pragma once

#include "agent/perf/record.h"
#include "agent/perfdata/stream.h"

#define PERF_BUILD_ID_BYTES 20

struct perf_file_event {
	struct perf_event_attr attr;
	char *name; /* NULL where the file gives none */
	unsigned group;
	uint64_t samples;
};

struct perf_build_id {
	uint8_t bytes[PERF_BUILD_ID_BYTES];
	size_t length;
};

typedef struct {
	struct cursor data;
	GArray *events;		    /* struct perf_file_event; at least one */
	GHashTable *ids;	    /* from a descriptor's id to its event's index */
	GHashTable *build_ids;	    /* from a path to its struct perf_build_id */
	char *host, *kernel, *arch; /* or NULL */
	uint32_t cpus;

	uint64_t first_ns, last_ns; /* of its samples, on perf's clock */
	bool has_wall_clock;
	uint64_t wall_ns, clock_ns; /* one moment, on both clocks */

	bool has_lost_totals; /* perf read PERF_FORMAT_LOST at the end, which LOST records repeat */
	const char *trace;    /* the kind of trace data that it holds, or NULL */
	bool has_counts;      /* records of perf stat */
	const char *cut;      /* how it is known to be incomplete, or NULL */
} PerfFile;

/* Whether it starts as perf.data does, in any version or byte order. */
bool perf_file_recognise(GBytes *bytes);
/* Borrows the bytes. Damage among the records is left for whoever reads them to meet. */
PerfFile *perf_file_open(GBytes *bytes, GError **error);
void perf_file_free(PerfFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PerfFile, perf_file_free)

/* Parses a kernel record, and finds the index of its event. False if it cannot do both. */
bool perf_file_parse(const PerfFile *file, const struct perf_event_header *header,
		     struct record *record, unsigned *event);
/* Whether it is one of the totals that `has_lost_totals` tells of. */
bool perf_file_is_lost_total(const PerfFile *file, const struct record *record, unsigned event);

static inline struct perf_file_event *perf_file_event(const PerfFile *file, unsigned index)
{
	return &g_array_index(file->events, struct perf_file_event, index);
}

/* perf record --off-cpu writes its sums last, as samples whose time is near the end of all time. */
static inline bool perf_file_is_timeless(const struct record *sample)
{
	return sample->time_ns > INT64_MAX;
}
