/* A PMU as sysfs describes it: its type, its CPUs, the bits of each term, and its named events. */
#pragma once

#include "agent/perf/event.h"

typedef struct Pmu {
	char *name, *path;
	uint32_t type;
	struct cpus *cpus; /* NULL where sysfs gives none */
	bool whole_cpus;   /* it counts for a package or a device, and is opened on `cpus` alone */
} Pmu;

GStrv pmu_names(const char *sysfs);
/* NULL if there is none of that name. */
Pmu *pmu_open(const char *sysfs, const char *name);
void pmu_free(Pmu *pmu);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pmu, pmu_free)

/* Whether it is the CPU's own, or that of one kind of core. */
static inline bool pmu_is_core(const Pmu *pmu)
{
	return !pmu->whole_cpus && (pmu->cpus || pmu->type == PERF_TYPE_RAW);
}

/* The PMU of that name, or else its numbered copies, such as uncore_imc_0 and uncore_imc_1. */
GPtrArray *pmu_find(const char *sysfs, const char *name);
/* The PMU of each kind of core, where there is more than one kind. Otherwise it is empty. */
GPtrArray *pmu_hybrid_cores(const char *sysfs);

GStrv pmu_events(const Pmu *pmu);
GStrv pmu_terms(const Pmu *pmu);

/* An encoding for this PMU with nothing set. The caller owns its `cpus`. */
struct encoding pmu_encoding(const Pmu *pmu, bool hybrid);
/* These fail with TALLY_ERROR_NOT_FOUND for a name that the PMU lacks. */
bool pmu_set_term(const Pmu *pmu, const char *term, uint64_t value, struct encoding *encoding,
		  GError **error);
bool pmu_set_event(const Pmu *pmu, const char *name, struct encoding *encoding, GError **error);

/* Gives `event` the unit and the scale that sysfs has for the PMU's event `name`, if any. */
void pmu_read_unit(const Pmu *pmu, const char *name, struct event *event);

/* Decimal, or hexadecimal after 0x, as the values of terms are written. */
bool pmu_parse_value(const char *text, uint64_t *value);
