#include "agent/perf/cpus.h"

#include "agent/perf/sysfs.h"

static bool parse_cpu(const char *text, uint64_t *cpu)
{
	return g_ascii_string_to_unsigned(text, 10, 0, TALLY_MAX_CPUS - 1, cpu, NULL);
}

static bool parse_range(char *text, struct cpus *cpus)
{
	char *dash = strchr(text, '-');
	uint64_t first, last;

	if (dash)
		*dash = '\0';
	if (!parse_cpu(text, &first) || !parse_cpu(dash ? dash + 1 : text, &last) || last < first)
		return false;
	for (uint64_t cpu = first; cpu <= last; cpu++)
		cpus_add(cpus, (int)cpu);
	return true;
}

bool cpus_parse(const char *text, struct cpus *cpus, GError **error)
{
	g_auto(GStrv) ranges = g_strsplit(text, ",", 0);
	bool valid = ranges[0];

	*cpus = (struct cpus){ 0 };
	for (char **range = ranges; valid && *range; range++)
		valid = parse_range(g_strstrip(*range), cpus);
	return valid || tally_fail(error, TALLY_ERROR_INVALID,
				   "'%s' is not a list of CPUs\n  write one like 0-3,8", text);
}

bool cpus_read(const char *state, struct cpus *cpus, GError **error)
{
	g_autofree char *text = sysfs_text("/sys/devices/system/cpu/%s", state);

	if (!text)
		return tally_fail(error, TALLY_ERROR_FAILED,
				  "cannot read /sys/devices/system/cpu/%s: %s\n  mount sysfs",
				  state, g_strerror(errno));
	return cpus_parse(text, cpus, error);
}

void cpus_add(struct cpus *cpus, int cpu)
{
	cpus->bits[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

void cpus_remove(struct cpus *cpus, int cpu)
{
	cpus->bits[cpu / 64] &= ~(UINT64_C(1) << cpu % 64);
}

bool cpus_has(const struct cpus *cpus, int cpu)
{
	return cpu >= 0 && cpu < TALLY_MAX_CPUS && cpus->bits[cpu / 64] >> cpu % 64 & 1;
}

unsigned cpus_count(const struct cpus *cpus)
{
	unsigned count = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(cpus->bits); i++)
		count += __builtin_popcountll(cpus->bits[i]);
	return count;
}

void cpus_intersect(struct cpus *cpus, const struct cpus *other)
{
	for (size_t i = 0; i < G_N_ELEMENTS(cpus->bits); i++)
		cpus->bits[i] &= other->bits[i];
}

int cpus_next(const struct cpus *cpus, int cpu)
{
	for (cpu++; cpu < TALLY_MAX_CPUS; cpu = (cpu / 64 + 1) * 64) {
		uint64_t rest = cpus->bits[cpu / 64] >> cpu % 64;

		if (rest)
			return cpu + __builtin_ctzll(rest);
	}
	return -1;
}
