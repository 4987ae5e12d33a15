/* The parts of perf.data that describe it. A part that is malformed is ignored. */
#pragma once

#include "agent/perfdata/file.h"

/* An attr of any version, then the ids of its descriptors. False past the limits. */
bool section_add_event(PerfFile *file, struct cursor attr, struct cursor ids, GError **error);
void section_read_feature(PerfFile *file, uint64_t feature, struct cursor section);
/* One of perf's own records, by which the pipe form describes itself. */
bool section_read_record(PerfFile *file, const struct perf_event_header *header, GError **error);
/* The index of the event that has this descriptor, or -1. */
int section_find_id(const PerfFile *file, uint64_t id);
