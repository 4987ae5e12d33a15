/* How one event is sampled: how often, with which fields, and into how large a ring. */
#pragma once

#include "agent/capture/perf_row.h"
#include "agent/capture/spec.h"
#include "agent/perf/event.h"

/* Refuses periods and sizes that no kernel takes. */
bool sampling_check(const struct capture_spec *spec, GError **error);

/* Returns a note if the period could not be the one that was asked for, or NULL. */
char *sampling_set_period(struct perf_row *row, const struct event *event,
			  const struct capture_spec *spec);
void sampling_set_fields(struct perf_row *row, const struct event *event,
			 const struct capture_spec *spec, bool cgroup_ids);
void sampling_set_exclusions(struct perf_row *row, bool kernel_mode);

/* Where the time is in a record of an event whose fields were set above. */
size_t sampling_time_offset(const struct perf_event_attr *attr,
			    const struct perf_event_header *header);

/* The smallest ring that holds any one of the event's samples, or a burst that comes whole. */
size_t sampling_least_ring_bytes(const struct perf_row *row);
/* The ring that suits its rate, where the capture has `n_rings` in all. */
size_t sampling_ring_bytes(const struct perf_row *row, unsigned n_rings);
/* The least time in which it can fill such a ring; 0 unless it is a clock, which has no bursts. */
int64_t sampling_fill_ns(const struct perf_event_attr *attr, size_t ring_bytes);
