/* What stands between the slashes of an event, as in cpu/event=0x3c,period=1000/. */
#pragma once

#include "agent/perf/parser.h"
#include "agent/perf/pmu.h"
#include "agent/perf/vendor.h"

/* The terms of one event. `pmu` is NULL unless they also say which event it is. */
struct terms {
	const Pmu *pmu;
	struct encoding encoding;
	GString *identity; /* those that say which event, as they were typed */
	char *pmu_event;   /* the one of them that names an event of the PMU */
	char *name;
	uint64_t period, frequency_hz;
	enum event_callers callers;
	unsigned stack_bytes;
	struct vendor_modes vendor; /* the modifiers that were part of a vendor's name */
};

/* Takes the terms, if any come next. */
bool terms_parse(struct parser *parser, struct terms *terms);
void terms_clear(struct terms *terms);

typedef struct terms Terms;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Terms, terms_clear)
