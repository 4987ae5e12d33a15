/* Events as batches name them, and the units that their counts and weights are in. */
#pragma once

#include <stdbool.h>

/* A unit is any text. Tally writes these, and shows the first two as times and sizes. */
#define TALLY_UNIT_NS "nanoseconds"
#define TALLY_UNIT_BYTES "bytes"
#define TALLY_UNIT_COUNT "count"

/* Events that are Tally's own, and that the audit knows by name. */
#define TALLY_CGROUP_CPU "cgroup-cpu"
#define TALLY_CGROUP_THROTTLED "cgroup-throttled"

/*
 * The parts of an event: "cpu_core/" "cycles" "/u", "perf::" "cycles" ":u", or "" "cycles"
 * "@CPU3". All point into it.
 */
struct tally_event_parts {
	const char *prefix, *name, *suffix;
};

struct tally_event_parts tally_event_split(const char *event);
/* Whether the middle part is `name`, in any letter case. */
bool tally_event_is_named(struct tally_event_parts event, const char *name);
/* Whether two events have the same PMU and modifiers, and are of the same CPU or cgroup. */
bool tally_event_same_scope(struct tally_event_parts a, struct tally_event_parts b);
/* True for cpu-clock and task-clock. */
bool tally_event_is_clock(const char *event);
