/* Sets of CPUs. Numbers may have holes. */
#pragma once

#include "tally/wire/batch.h"

struct cpus {
	uint64_t bits[TALLY_MAX_CPUS / 64];
};

/* "0-3,8", as users and sysfs write it. */
bool cpus_parse(const char *text, struct cpus *cpus, GError **error);
/* `state` is "online" or "present". */
bool cpus_read(const char *state, struct cpus *cpus, GError **error);

void cpus_add(struct cpus *cpus, int cpu);
void cpus_remove(struct cpus *cpus, int cpu);
bool cpus_has(const struct cpus *cpus, int cpu);
unsigned cpus_count(const struct cpus *cpus);
void cpus_intersect(struct cpus *cpus, const struct cpus *other);
/* The lowest CPU above `cpu`, or -1. */
int cpus_next(const struct cpus *cpus, int cpu);

/* NOLINTBEGIN(bugprone-macro-parentheses): `cpu` is a name that it declares. */
#define CPUS_FOREACH(cpu, cpus)                                                                    \
	for (int cpu = cpus_next(cpus, -1); (cpu) >= 0; (cpu) = cpus_next(cpus, cpu))
/* NOLINTEND(bugprone-macro-parentheses) */
